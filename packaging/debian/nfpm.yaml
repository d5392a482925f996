# Read by packaging/build, in a folder where tree/ is the tarball's content.
name: sluice
version: ${VERSION}
arch: ${ARCH}
section: net
priority: optional
maintainer: The Sluice authors
homepage: https://github.com/sluicemq/sluice
license: Apache-2.0
description: |-
  message hub for AMQP and STOMP, with mail, files and URLs flowing in and out
  Applications connect with their stock AMQP 0-9-1 and STOMP clients. Built-in
  connectors move mail, files, URLs, metrics and other brokers' messages.
depends: [passwd]
recommends: [ca-certificates, tzdata]
suggests: [libxml2-utils, xsltproc]
scripts:
  preinstall: debian/preinst
  postinstall: debian/postinst
  preremove: debian/prerm
  postremove: debian/postrm
contents:
  - {src: tree/sluice, dst: /usr/bin/sluice}
  - {src: tree/sluice.service, dst: /usr/lib/systemd/system/sluice.service}
  - {src: sluice.yaml, dst: /etc/sluice/sluice.yaml, type: config, file_info: {mode: 0640, group: sluice}}
  - {src: debian/environment, dst: /etc/sluice/environment, type: config, file_info: {mode: 0600}}
  - {src: /usr/share/sluice/sluice.schema.json, dst: /etc/sluice/sluice.schema.json, type: symlink}
  - {src: tree/sluice.schema.json, dst: /usr/share/sluice/sluice.schema.json}
  - {src: tree/monitoring, dst: /usr/share/sluice/monitoring, type: tree}
  - {src: tree/completions/sluice.bash, dst: /usr/share/bash-completion/completions/sluice}
  - {src: tree/completions/_sluice, dst: /usr/share/zsh/vendor-completions/_sluice}
  - {src: tree/completions/sluice.fish, dst: /usr/share/fish/vendor_completions.d/sluice.fish}
  - {src: tree/LICENSE, dst: /usr/share/doc/sluice/copyright}
  - {src: tree/THIRD-PARTY-NOTICES, dst: /usr/share/doc/sluice/THIRD-PARTY-NOTICES}
  - {src: tree/README.md, dst: /usr/share/doc/sluice/README.md}
  - {src: tree/CHANGELOG.md, dst: /usr/share/doc/sluice/CHANGELOG.md}
  - {src: tree/docs, dst: /usr/share/doc/sluice/docs, type: tree}
  - {src: tree/examples, dst: /usr/share/doc/sluice/examples, type: tree}
  - {src: tree/configs, dst: /usr/share/doc/sluice/configs, type: tree}
  # The manual links to these two.
  - {src: copyright, dst: /usr/share/doc/sluice/LICENSE, type: symlink}
  - {src: ../../sluice/monitoring, dst: /usr/share/doc/sluice/monitoring, type: symlink}
