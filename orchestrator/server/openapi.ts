import { Hono } from 'hono';
import { generateSpecs } from 'hono-openapi';
import { describeOperation, SECURITY_SCHEMES } from '../http/describe-operation.js';
import { createMounts, routes } from './routes.js';

/** Joins the apps, and adds the route that documents all of their routes to `own`. */
export function createApi(own: Hono, mounts: Record<string, Hono> = {}): Hono {
  const api = new Hono();
  let document: Promise<object> | undefined;
  own.get(
    '/openapi.json',
    describeOperation({
      summary: 'Describe this API',
      description: 'An OpenAPI 3.1 document, generated from the routes and the schemas that check requests.',
      credential: 'none',
      response: [200, 'The document.'],
    }),
    async (c) => c.json(await (document ??= generateDocument(api))),
  );
  api.route('/', own);
  for (const [prefix, mounted] of Object.entries(mounts)) api.route(prefix, mounted);
  return api;
}

function generateDocument(api: Hono) {
  return generateSpecs(api, {
    // A route that has no description is listed all the same.
    includeEmptyPaths: true,
    excludeStaticFile: false,
    documentation: {
      info: { title: 'midwatch', description: 'The HTTP API of `midwatch serve`.', version: '1' },
      security: [{ token: [] }],
      components: { securitySchemes: SECURITY_SCHEMES },
    },
  });
}

/** What `midwatch serve` answers at /openapi.json, without a server. */
export function openApiDocument() {
  // No handler runs, so none needs its services.
  const unused = { stores: {} } as never;
  return generateDocument(createApi(routes(unused, undefined, unused), createMounts(unused, unused, {})));
}
