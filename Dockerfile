FROM python:3.11-slim

# LightGBM loads the system's OpenMP library.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*

COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt '/source[dask]' && rm -rf /source

RUN useradd --create-home --uid 1000 foldcast && install -d -o foldcast /data /home/foldcast/.cache
USER foldcast
WORKDIR /data
CMD ["foldcast", "serve"]
