# docker build -t streamtally .
# docker run -p 9464:9464 -v "$PWD:/monitors" --user "$(id -u)" streamtally
# The folder holds monitors.toml, with serve = "0.0.0.0:9464", and gets the state.
FROM python:3.13 AS build
COPY . /source
RUN python -m venv /opt/streamtally \
    && /opt/streamtally/bin/pip install --no-cache-dir -c /source/constraints.txt "/source[all]"

FROM python:3.13-slim
COPY --from=build /opt/streamtally /opt/streamtally
ENV PATH=/opt/streamtally/bin:$PATH XDG_STATE_HOME=/monitors
USER nobody
WORKDIR /monitors
EXPOSE 9464
ENTRYPOINT ["streamtally"]
CMD ["run", "monitors.toml"]
