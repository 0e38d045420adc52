# One image for every role, so that driver, scheduler and workers have equal versions.
#   docker build -f deployment/Dockerfile -t typica:0.2.0 .
# PyPI's torch brings its own CUDA libraries: a GPU host needs only NVIDIA's container toolkit.
FROM python:3.12-slim

RUN --mount=type=bind,target=/source \
    cp -r /source /tmp/typica \
    && pip install --no-cache-dir "/tmp/typica[s3,gcs,heic]" \
    && rm -r /tmp/typica \
    && install -d -m 1777 /cache

COPY deployment/dask.yaml /etc/dask/typica.yaml

# /cache holds weights and converted models. Any user id may run the image.
ENV HOME=/cache USER=typica DO_NOT_TRACK=1 PREFECT_SERVER_ANALYTICS_ENABLED=false
WORKDIR /cache
USER 1000:1000
CMD ["typica", "--help"]
