# From the top of the clone, with BuildKit:
#   docker build -f manifests/Dockerfile --build-context tools=FOLDER -t driftgate .
# FOLDER has the Linux programs that your targets need, such as tofu, kubectl and helm.
ARG BASE=python:3.11-slim-bookworm

# Empty, unless --build-context replaces it.
FROM scratch AS tools

FROM ${BASE} AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY core core
COPY adapters adapters
COPY bot bot
RUN python -m venv /opt/driftgate \
    && /opt/driftgate/bin/pip install --no-cache-dir --constraint constraints.txt '.[ansible,aws,notify,postgres]'

FROM ${BASE}
# ssh refuses to run as a user who isn't in /etc/passwd.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git git-lfs openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 driftgate \
    && useradd --uid 10001 --gid 10001 --no-log-init --home-dir /var/lib/driftgate driftgate \
    && install -d -o 10001 -g 10001 -m 0700 /var/lib/driftgate
COPY --from=tools --chmod=0755 / /usr/local/bin/
COPY --from=build /opt/driftgate /opt/driftgate
ENV PATH=/opt/driftgate/bin:$PATH \
    HOME=/var/lib/driftgate \
    DRIFTGATE_CONFIG=/etc/driftgate/driftgate.toml
USER 10001:10001
WORKDIR /var/lib/driftgate
EXPOSE 8080
# As process 1, driftgate forks. The parent passes signals on and reaps orphans, and if the server is
# killed, keeps the container up until the tools have saved their state. Put no other init before it.
ENTRYPOINT ["driftgate"]
CMD ["serve"]
