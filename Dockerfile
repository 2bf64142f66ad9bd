# docker build --platform linux/amd64 -t smore-bids:0.4.0 .
# docker build --platform linux/amd64 -t smore-bids:0.4.0-cpu --build-arg VARIANT=cpu .
#
# PyTorch's wheels bring the CUDA libraries, and the host brings the driver, so one base serves both.
ARG BASE_IMAGE=python:3.11.14-slim-bookworm

FROM ${BASE_IMAGE} AS tools
COPY docker/build-requirements.txt /tools/
RUN python3 -m venv /tools && /tools/bin/pip install --no-cache-dir -r /tools/build-requirements.txt

FROM tools AS wheel
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY smore_bids smore_bids
RUN /tools/bin/hatchling build --target wheel --directory /wheel

FROM ${BASE_IMAGE} AS runtime
# The dependencies have a layer of their own, which a change to the source leaves as it is.
ARG VARIANT=cuda
RUN --mount=from=tools,source=/tools,target=/tools \
    --mount=source=docker,target=/docker \
    sh /docker/install-dependencies.sh "${VARIANT}"
RUN --mount=from=tools,source=/tools,target=/tools \
    --mount=from=wheel,source=/wheel,target=/wheel \
    /tools/bin/uv pip install --python /opt/smore --no-cache --no-index --compile-bytecode /wheel/*.whl
# Boutiques starts a login shell, which resets PATH.
RUN mkdir -p /usr/local/bin && ln -s /opt/smore/bin/smore /opt/smore/bin/smore-bids /usr/local/bin/

ENV PATH=/opt/smore/bin:${PATH} \
    PYTHONNOUSERSITE=1 \
    PYTHONDONTWRITEBYTECODE=1 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility

ARG VERSION=0.4.0
ARG REVISION=""
ARG SOURCE=""
LABEL org.opencontainers.image.title="smore-bids" \
      org.opencontainers.image.description="Isotropic volumes from thick-slice MRI, as a BIDS App (${VARIANT})" \
      org.opencontainers.image.licenses="Apache-2.0" \
      org.opencontainers.image.version="${VERSION}" \
      org.opencontainers.image.revision="${REVISION}" \
      org.opencontainers.image.source="${SOURCE}"

# Any other uid works as well: nothing in the image is written, and all of it can be read.
USER 1000:1000
ENTRYPOINT ["smore-bids"]
CMD ["--help"]
