# yaml-language-server: $schema=/usr/share/larder/larder.schema.json
#
# The definitions of larder.service; see /usr/share/doc/larder/docs/configuration.md.
# Anybody can read this file. Write ${NAME} for a password, and NAME=value in
# /etc/larder/environment, which only root can read. Then:
#
#   systemctl enable --now larder
#
# sources:
#   shop: {url: "${SHOP_URL}"}
# mappings:
#   orders: {source: shop, table: orders, cache: {tier: memory, schedule: hourly}}
