"""The two kinds of config.json. Dropout rates are ignored: it draws from global state, so training here uses none."""

from typing import Self

from pydantic import BaseModel, Field, PositiveInt, model_validator


class Shape(BaseModel):
    d_model: int = Field(gt=0, le=8192)
    n_heads: PositiveInt
    ff_dim: int = Field(gt=0, le=32768)
    s1_bits: int = Field(gt=0, le=16)
    s2_bits: int = Field(gt=0, le=16)

    @model_validator(mode="after")
    def _heads_fit(self) -> Self:
        if self.d_model % (2 * self.n_heads):
            raise ValueError("d_model must be a multiple of twice n_heads")
        return self


class TokenizerShape(Shape):
    d_in: int = Field(gt=0, le=1024)
    n_enc_layers: int = Field(gt=0, le=256)
    n_dec_layers: int = Field(gt=0, le=256)
    group_size: int = Field(gt=0, le=32)
    beta: float = 0.05
    gamma0: float = 1.0
    gamma: float = 1.1
    zeta: float = 0.05
    rounding: float = 0.0  # ours alone: the typical error of a decoded return, which forecasts add back


class PredictorShape(Shape):
    n_layers: int = Field(gt=0, le=256)
    learn_te: bool = True
