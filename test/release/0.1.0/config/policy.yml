version: 1
budget: { max_rows: 1234, max_tables: 12 }
rules:
  - { name: short-form, when: new_duplicate_keys, then: block }
  - name: every-filter
    when: { condition: changed_values, certified: true, pii: false, tag: finance, table: 'marts.*', more_than: 10 }
    then: needs_human
  - { name: nulls, when: { condition: new_nulls }, then: warn }
  - { name: columns, when: added_columns, then: pass }
