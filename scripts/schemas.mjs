// Writes the JSON Schemas for editors from the zod schemas. `npm run schemas` builds first.
import { writeFileSync } from 'node:fs';
import { jsonSchemas } from '../dist/orchestrator/config/schemas.js';

for (const [name, schema] of Object.entries(jsonSchemas())) {
  writeFileSync(
    new URL(`../workflows/schemas/${name}`, import.meta.url),
    `${JSON.stringify(schema, null, 2)}\n`,
  );
}
