# scripts/dist sets VERSION and ARCH. Paths start at the top of the repository.
name: footprints
version: ${VERSION}
version_schema: none
arch: ${ARCH}
section: web
priority: optional
maintainer: Footprints maintainers <footprints@example.invalid>
description: |
  "who visited my space" service
  Records visits to users' spaces and serves each space's recent visitors and
  counts over HTTP. It stores them in the PostgreSQL database that it is given,
  or else runs a private one.
depends:
  - adduser
  - init-system-helpers (>= 1.54)
recommends:
  - postgresql (>= 15)
contents:
  - src: dist/footprints-linux-${ARCH}
    dst: /usr/bin/footprints
    expand: true
    file_info: { mode: 0755 }
  - src: deploy/debian/footprints.service
    dst: /lib/systemd/system/footprints.service
    file_info: { mode: 0644 }
  # It holds keys. systemd reads it as root, so the service user needs no access.
  - src: deploy/debian/footprints.env
    dst: /etc/footprints/footprints.env
    type: config|noreplace
    file_info: { mode: 0600 }
  - src: deploy/README.md
    dst: /usr/share/doc/footprints/README.md
    file_info: { mode: 0644 }
scripts:
  postinstall: deploy/debian/postinst
  preremove: deploy/debian/prerm
  postremove: deploy/debian/postrm
