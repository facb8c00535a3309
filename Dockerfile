FROM python:3.12-slim AS build
RUN python -m venv /opt/orchestrator
WORKDIR /source
COPY pyproject.toml requirements.txt README.md LICENSE ./
COPY orchestrator orchestrator
COPY workers workers
COPY beat beat
COPY clients/python clients/python
RUN /opt/orchestrator/bin/pip install --no-cache-dir --constraint requirements.txt ".[agent,otel]"

FROM python:3.12-slim
RUN useradd --uid 10001 --create-home --home-dir /app orchestrator
COPY --from=build /opt/orchestrator /opt/orchestrator
ENV PATH=/opt/orchestrator/bin:$PATH PYTHONUNBUFFERED=1
# By number, so that Kubernetes can tell that it is not root.
USER 10001
# Modules here can be named in ORCHESTRATOR_IMPORTS.
WORKDIR /app
EXPOSE 8000
CMD ["orchestrator", "serve", "--host", "0.0.0.0"]
