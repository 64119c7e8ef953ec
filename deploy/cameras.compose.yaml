# `swarmlens run` on cameras/cameras.toml. See docs/unattended.md.
name: swarmlens-cameras

services:
  cameras:
    build: {context: .., dockerfile: deploy/inference.Dockerfile}
    command: swarmlens run /cameras/cameras.toml
    init: true
    restart: unless-stopped
    env_file: [{path: cameras.env, required: false}]
    environment:
      TZ: ${TZ:-UTC}
    volumes: ["./cameras:/cameras", "events:/data"]

volumes: {events: {}}
