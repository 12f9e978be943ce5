# Targets: serve (the default), train, follow and gpu. See docs/guides/docker.md.

FROM python:3.11.13-slim-bookworm AS system
RUN useradd --uid 10001 --user-group --create-home fewhop
# A new volume takes its owner from the folder that it covers.
RUN install -d -o fewhop -g fewhop /models


FROM system AS installed
ENV PATH=/opt/fewhop/bin:$PATH \
    PIP_DISABLE_PIP_VERSION_CHECK=1 \
    PYTHONUNBUFFERED=1 \
    NUMBA_CACHE_DIR=/var/cache/fewhop/numba \
    FEWHOP_CACHE_DIR=/var/cache/fewhop \
    FEWHOP_HOST=0.0.0.0 \
    FEWHOP_PORT=8000
COPY . /usr/src/fewhop
RUN --mount=type=cache,target=/root/.cache/pip \
    python -m venv /opt/fewhop \
    && /opt/fewhop/bin/pip install /usr/src/fewhop
# Numba reads only a cache that it can write to, and `docker run --user` may name anyone.
RUN python /usr/src/fewhop/scripts/compile_kernels.py \
    && mkdir -p /var/cache/fewhop/rescued \
    && chmod -R a+rwX /var/cache/fewhop
# A rescued graph may be the last copy of its changes, so it must outlive the container.
VOLUME /var/cache/fewhop/rescued
WORKDIR /models
# http.client, since urllib would go through any proxy that Docker passes in.
HEALTHCHECK --interval=5s --timeout=5s --start-period=120s CMD ["python", "-c", \
    "import http.client, os; \
    service = http.client.HTTPConnection('127.0.0.1', int(os.environ['FEWHOP_PORT'])); \
    service.request('GET', '/readyz'); \
    raise SystemExit(service.getresponse().status != 200)"]
EXPOSE 8000
ENTRYPOINT ["fewhop"]
CMD ["serve", "/models"]


FROM installed AS train
# LightGBM's wheel leaves OpenMP to the system.
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -r /var/lib/apt/lists/*
# torch comes first, or the extra would bring PyPI's build with gigabytes of CUDA libraries.
RUN --mount=type=cache,target=/root/.cache/pip \
    pip install torch==2.13.0+cpu --extra-index-url https://download.pytorch.org/whl/cpu \
    && pip install '/usr/src/fewhop[train,postgres]'
USER 10001:10001
HEALTHCHECK NONE
CMD ["train", "--dataset", "demo", "--out", "/models"]


FROM installed AS follow
RUN --mount=type=cache,target=/root/.cache/pip \
    pip install '/usr/src/fewhop[postgres,kafka]'
USER 10001:10001
CMD ["follow", "/models", "--graph", "/models/graph.toml"]


FROM installed AS gpu
# The extra brings CUDA and cuDNN as wheels, so the host needs only its driver. The two builds of
# ONNX Runtime overwrite each other's files: both go, and one comes back.
RUN --mount=type=cache,target=/root/.cache/pip \
    pip install '/usr/src/fewhop[gpu]' \
    && runtime=$(pip list --format freeze | grep -i '^onnxruntime.gpu==') \
    && pip uninstall --yes onnxruntime onnxruntime-gpu \
    && pip install --no-deps "$runtime"
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    FEWHOP_DEVICE=cuda
USER 10001:10001


FROM installed AS serve
USER 10001:10001
