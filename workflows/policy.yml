# yaml-language-server: $schema=schemas/policy.schema.json
#
# The default policy. A policy.yml in your project's folder, or at your repository's root, replaces it whole.
# The worst rule that matches a measurement wins. A measurement that no rule matches is not reported.
version: 1

budget:
  max_rows: 50000000
  max_tables: 200
  max_synthetic_queries: 600

rules:
  - { name: new-duplicate-keys, when: new_duplicate_keys, then: block }

  # These still hold when you relax the general rules below them.
  - { name: certified-values, when: { condition: changed_values, certified: true }, then: needs_human }
  - { name: certified-added-rows, when: { condition: added_rows, certified: true }, then: needs_human }
  - { name: certified-lost-rows, when: { condition: lost_rows, certified: true }, then: needs_human }
  - { name: certified-nulls, when: { condition: new_nulls, certified: true }, then: needs_human }
  - { name: certified-masked, when: { condition: masked_values, certified: true }, then: needs_human }
  - { name: certified-columns, when: { condition: lost_columns, certified: true }, then: needs_human }
  - { name: pii-values, when: { condition: changed_values, pii: true }, then: needs_human }
  - { name: pii-nulls, when: { condition: new_nulls, pii: true }, then: needs_human }
  - { name: pii-masked, when: { condition: masked_values, pii: true }, then: needs_human }

  - { name: changed-values, when: changed_values, then: needs_human }
  - { name: added-rows, when: added_rows, then: needs_human }
  - { name: lost-rows, when: lost_rows, then: needs_human }
  - { name: new-nulls, when: new_nulls, then: needs_human }
  - { name: masked-values, when: masked_values, then: needs_human }
  - { name: lost-columns, when: lost_columns, then: needs_human }
  - { name: retyped-column, when: retyped_column, then: needs_human }
  - { name: removed-model, when: removed_model, then: needs_human }
  - { name: edited-test, when: edited_test, then: needs_human }
  - { name: needs-backfill, when: needs_backfill, then: needs_human }
  - { name: unchecked-values, when: unchecked_values, then: needs_human }
  - { name: redefined-term, when: redefined_term, then: needs_human }
  - { name: unstated-redefinition, when: unstated_redefinition, then: needs_human }
  - { name: still-fails, when: still_fails, then: needs_human }
  - { name: edited-policy, when: edited_policy, then: needs_human }
  - { name: broken-consumer, when: broken_consumer, then: needs_human }
  - { name: catalog-gap, when: catalog_gap, then: needs_human }

  - { name: widened-column, when: widened_column, then: warn }
  - { name: moved-test, when: moved_test, then: warn }
  - { name: accounted-change, when: accounted_change, then: warn }
  - { name: unstable-columns, when: unstable_columns, then: warn }
  - { name: unchecked-build, when: unchecked_build, then: warn }
  - { name: unseen-inputs, when: unseen_inputs, then: warn }
  - { name: unowned-consumer, when: unowned_consumer, then: warn }
  - { name: contradicted-declaration, when: contradicted_declaration, then: warn }

  - { name: confirmed-repair, when: confirmed_repair, then: pass }
  - { name: added-columns, when: added_columns, then: pass }
