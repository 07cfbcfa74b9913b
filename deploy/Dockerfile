# `make image` prepares the context: the static binaries, the CA roots, the notices and an empty directory.
# deploy/dist/image.go writes this first stage too, for `make dist`.
FROM scratch AS varve
COPY ca-certificates.crt /etc/ssl/certs/
# A new named volume takes its owner from the directory that it is mounted on.
COPY --chown=65532:65532 data /data
COPY THIRD-PARTY-NOTICES.txt /usr/share/doc/varve/
COPY varve /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["varve"]

# Only the Compose stack needs these two.
FROM varve AS gateway
COPY gateway /usr/local/bin/
ENTRYPOINT ["gateway"]

FROM varve AS makebucket
COPY makebucket /usr/local/bin/
ENTRYPOINT ["makebucket"]

# In place of Pulsar's image, in tests. `make image-pulsar` adds its files to the context.
FROM varve AS pulsar
COPY --chown=65532:65532 pulsar-root /
WORKDIR /pulsar
ENV PATH=/usr/local/bin:/bin:/pulsar/bin VARVE_DATA_DIR=/pulsar/data
EXPOSE 6650 8080
ENTRYPOINT []
CMD ["/bin/bash", "-c", "bin/apply-config-from-env.py conf/standalone.conf && bin/pulsar standalone --no-functions-worker"]
