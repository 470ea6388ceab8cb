import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { expect } from 'vitest';
import { runSql } from './pipelines.js';
import { tempRepo } from './repo.js';

const orders = (buyer: string, revenue: string) =>
  `select id, ${buyer}, ${revenue} as revenue\nfrom {{ source('raw', 'orders') }}\n`;
const glossary = (active: string) => `terms:
  - { name: Net Revenue, description: What a customer paid less refunds. }
nodes:
  - name: Customers
    terms: [{ name: Active Customer, description: Has ordered in the last ${active} days. }]
`;

/** A dbt project that production has built. Its branch `change` is green, and drifts in three ways. */
export async function driftingProject() {
  const repo = tempRepo({
    '.gitignore': 'target\nlogs\n*.duckdb\n.user.yml\n',
    'dbt_project.yml': 'name: shop\nprofile: shop\nmodels:\n  +materialized: table\n',
    'profiles.yml': 'shop: { target: prod, outputs: { prod: { type: duckdb, path: shop.duckdb } } }\n',
    'glossary.yml': glossary('90'),
    'models/orders.sql': orders('customer_id', 'paid - refunded'),
    'models/customers.sql': "select id as customer_id, region from {{ source('raw', 'customers') }}\n",
    'models/daily.sql': "select id % 5 as day, sum(revenue) as revenue from {{ ref('orders') }} group by 1\n",
    'models/schema.yml': `sources:
  - { name: raw, tables: [{ name: orders }, { name: customers }] }
models:
  - name: orders
    columns:
      - { name: id, data_tests: [unique] }
      - { name: revenue, config: { meta: { term: Net Revenue } } }
exposures:
  - name: crm_sync
    type: application
    owner: { name: '@grace' }
    depends_on: [ref('customers')]
    config: { meta: { queries: ["select customer_id, region from customers"] } }
  - name: finance_board
    type: dashboard
    owner: { email: finance@example.com }
    depends_on: [ref('daily')]
    config: { meta: { queries: ["select day, revenue from main.daily"] } }
`,
  });
  const warehouse = join(repo.dir, 'shop.duckdb');
  await runSql(
    warehouse,
    `create schema raw;
     create table raw.orders as select n as id, n % 20 as customer_id, 10 + n % 7 as paid, n % 3 as refunded from range(100) as t (n);
     create table raw.customers as select n as id, ['EU', 'US'][n % 2 + 1] as region from range(20) as t (n)`,
  );
  const dbt = (...args: string[]) => {
    const { status, stdout } = spawnSync(process.env.MIDWATCH_DBT ?? 'dbt', [...args, '--quiet'], {
      cwd: repo.dir,
    });
    expect(status, String(stdout)).toBe(0);
  };
  dbt('build');
  repo.git('switch', '--create', 'change');
  repo.commit({
    'glossary.yml': glossary('30'),
    'models/orders.sql': `-- Tidied.\n${orders('customer_id', 'paid')}`,
    'models/customers.sql': "SELECT\n  id AS client_id,\n  region\nFROM {{ source('raw', 'customers') }}\n",
  });
  return { ...repo, warehouse, dbt };
}
