# The inference server. It has no TensorFlow. Build it from the repository's root.
FROM python:3.14-slim

RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir --constraint /source/constraints.txt "/source[serve]" \
    && useradd --uid 1000 --create-home --home-dir /data swarmlens \
    && install -d -o swarmlens -m 700 /keys

USER 1000
WORKDIR /data
EXPOSE 7451
CMD ["swarmlens-inference-server", "--listen", "0.0.0.0:7451", "--keys", "/keys"]
