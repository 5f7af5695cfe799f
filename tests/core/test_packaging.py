import re
import shutil
import subprocess
import sys
import tomllib
import zipfile

from foldcast.config.operations import ServeSettings
from foldcast.config.settings import Settings
from tests.docs import ROOT, examples

HEAVY = {"torch", "jax", "lightgbm", "optuna", "scipy", "arch", "numba", "exchange_calendars", "transformers"}


def loaded_by(code):
    script = f"import sys\ntry:\n    {code}\nfinally:\n    print(*sys.modules, file=sys.stderr)"
    result = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True, check=True)
    return set(result.stderr.split())


def test_help_loads_no_heavy_library():
    loaded = loaded_by("from foldcast.cli import app; app(['--help'])")
    assert not loaded & {*HEAVY, "prefect", "polars", "duckdb", "pandas"}


def test_the_flows_load_no_model_library():
    assert not loaded_by("import foldcast.flows.deployments") & HEAVY


def test_the_wheel_holds_the_whole_tree_under_one_name(tmp_path):
    source, ignored = tmp_path / "source", shutil.ignore_patterns("__pycache__", "*.egg-info")
    for folder in ("src", "flows", "tasks", "sql"):
        shutil.copytree(ROOT / folder, source / folder, symlinks=True, ignore=ignored)
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, source)
    package = shutil.copytree(source / "src" / "foldcast", tmp_path / "tree" / "foldcast")
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True, capture_output=True
    )
    names = zipfile.ZipFile(next((source / "dist").glob("*.whl"))).namelist()
    tree = {file.relative_to(package.parent).as_posix() for file in package.rglob("*") if file.is_file()}
    assert {name for name in names if ".dist-info/" not in name} == tree


def test_the_manuals_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_the_operations_page_shows_valid_settings():
    values = tomllib.loads("[forecast]\nstart = 2024-01-01\n" + examples("operations.md", "toml")[0])
    assert Settings.model_validate(values).serve.model_dump() == ServeSettings().model_dump()
