FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 threadwright \
    && install --directory --owner threadwright --group threadwright --mode 700 /state

ARG EXTRAS=postgres
COPY . /source
RUN pip install --no-cache-dir "/source[$EXTRAS]" && rm -rf /source

USER threadwright
WORKDIR /home/threadwright
ENV THREADWRIGHT_STATE_DIR=/state
VOLUME /state
ENTRYPOINT ["threadwright"]
CMD ["gateway"]
