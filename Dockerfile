FROM python:3.13-slim

ENV PYTHONUNBUFFERED=1 \
    PIP_NO_CACHE_DIR=1 \
    PIP_ROOT_USER_ACTION=ignore \
    NUMBA_CACHE_DIR=/data/compiled \
    DOWNSLOPE_DATA_DIR=/data

# Chinese and Japanese column names in plots.
RUN apt-get update \
    && apt-get install -y --no-install-recommends fonts-droid-fallback \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /src
# --build-arg FAST=1 adds the compiled engine.
ARG FAST=
COPY requirements/runtime.txt requirements/fast.txt requirements/
RUN pip install -r requirements/runtime.txt ${FAST:+-r requirements/fast.txt}
COPY pyproject.toml README.md ./
COPY service service
RUN pip install --no-deps . \
    && useradd --create-home --uid 10001 downslope \
    && install -d -o downslope -g downslope /data

USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=20s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000, timeout=4); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["downslope"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8000"]
