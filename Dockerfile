FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap git procps \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --no-create-home --home-dir /state --uid 1000 threadwright \
    && install --directory --owner threadwright --group threadwright --mode 700 /state

ARG EXTRAS=postgres
COPY . /source
# uv takes the tested versions from pyproject.toml, which pip would ignore.
RUN pip install --no-cache-dir uv==0.14.0 \
    && uv pip install --directory /source --system --no-cache ".[$EXTRAS]" \
    && pip uninstall --yes uv \
    && rm -rf /source

# The volume is the home folder, so that the config, the state and downloaded models all last.
USER threadwright
WORKDIR /state
VOLUME /state
ENTRYPOINT ["python", "-P", "-m", "bot.cli.service.in_a_container"]
CMD ["gateway"]
