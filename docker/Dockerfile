# From the repository's root: docker build -f docker/Dockerfile -t lmsstream .
FROM python:3.12-slim

COPY pyproject.toml README.md /src/
COPY lmsstream /src/lmsstream
COPY docker/install.sh /src/
RUN sh /src/install.sh "/src[s3]" /opt/lmsstream
RUN useradd --create-home --uid 1000 lmsstream && install -d -o lmsstream /data

ENV PATH=/opt/lmsstream/bin:$PATH NUMBA_CACHE_DIR=/opt/lmsstream/kernels
USER lmsstream
WORKDIR /data
ENTRYPOINT ["lmsstream"]
CMD ["--help"]
