# From the repository's root:
#   docker build -f deploy/Dockerfile -t hogwild .
#   docker build -f deploy/Dockerfile -t hogwild:cuda --build-arg TORCH=cu130 .
FROM python:3.11-slim AS build
# "cpu", or the name of one of PyTorch's CUDA builds.
ARG TORCH=cpu
ARG EXTRAS=fast,export,nsgym,kuberay
# spdlog builds from source, and on Arm so does Box2D.
RUN apt-get update && apt-get install -y --no-install-recommends g++ swig && rm -rf /var/lib/apt/lists/*
RUN python -m venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH PIP_NO_CACHE_DIR=1
RUN pip install torch==2.13.0 --index-url "https://download.pytorch.org/whl/${TORCH}"
COPY pyproject.toml setup.py README.md /source/
COPY hogwild /source/hogwild
RUN pip install "/source[${EXTRAS}]"

FROM python:3.11-slim
# The OpenGL libraries are for MuJoCo and EnvPool. KubeRay's health checks use wget, and its login shell resets PATH.
RUN apt-get update && apt-get install -y --no-install-recommends libegl1 libgl1 libglib2.0-0 wget \
    && rm -rf /var/lib/apt/lists/* \
    && echo 'export PATH=/opt/venv/bin:$PATH' > /etc/profile.d/venv.sh \
    && useradd --create-home --uid 1000 hogwild && install -d -o hogwild -g hogwild /data
COPY --from=build /opt/venv /opt/venv
COPY trained_models /opt/hogwild/trained_models
COPY examples /opt/hogwild/examples
ENV PATH=/opt/venv/bin:$PATH PYTHONUNBUFFERED=1 RAY_USAGE_STATS_ENABLED=0
USER 1000:1000
WORKDIR /data
ENTRYPOINT ["hogwild"]
CMD ["--help"]
