# Writes one country's orders to a packed file, which appears only when it is whole.
name: export
repeatable: true
params:
  country: {default: DE}
datasources:
  shop: sqlite:../sample-data/shop.db
steps:
  - name: export
    read:
      table: {datasource: shop, name: orders, where: "country = :country"}
    write:
      csv: ../sample-data/orders-${params.country}.csv.gz
