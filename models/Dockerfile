FROM python:3.12-slim
COPY pyproject.toml README.md /source/
COPY gatekeeper /source/gatekeeper
RUN pip install --no-cache-dir '/source[server,postgres,redis]' \
    && useradd --create-home gatekeeper \
    && install -d -o gatekeeper /home/gatekeeper/.cache
USER gatekeeper
WORKDIR /home/gatekeeper
EXPOSE 8080
CMD ["gatekeeper", "serve", "--host", "0.0.0.0"]
