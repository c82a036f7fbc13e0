# Any image with Python 3.15 or later and its venv module.
ARG BASE_IMAGE=docker.io/library/python:3.15-slim

FROM ${BASE_IMAGE} AS build
RUN python3 -m venv /opt/podkeel
WORKDIR /src
COPY requirements.txt .
RUN /opt/podkeel/bin/pip install --no-cache-dir --no-deps --only-binary=:all: -r requirements.txt
COPY pyproject.toml README.md ./
COPY webhook webhook
RUN /opt/podkeel/bin/pip install --no-cache-dir --no-deps . \
    && /opt/podkeel/bin/pip uninstall --yes pip

FROM ${BASE_IMAGE}
# Some base images ship no bytecode, and a read-only root would compile it at every start.
RUN python3 -c "import compileall, re, sysconfig; compileall.compile_dir(sysconfig.get_path('stdlib'), rx=re.compile('/(test|tests|site-packages)/'), quiet=2)"
COPY --from=build /opt/podkeel /opt/podkeel
ENV PATH=/opt/podkeel/bin:$PATH
# In a container, loopback is out of everyone's reach.
ENV PODKEEL_HOST=0.0.0.0
USER 65532:65532
EXPOSE 10250 8080
ENTRYPOINT ["podkeel"]
CMD ["serve"]
