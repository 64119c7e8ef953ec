# The search server, and Dask's scheduler and workers. Build it from the repository's root.
FROM python:3.14-slim

RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir --constraint /source/constraints.txt "/source[cluster]" \
    && useradd --uid 1000 --create-home --home-dir /data swarmlens \
    && install -d -o swarmlens -m 700 /keys

USER 1000
WORKDIR /data
EXPOSE 7450
CMD ["swarmlens-search-server", "--listen", "0.0.0.0:7450", "--keys", "/keys"]
