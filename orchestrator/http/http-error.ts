import type { ContentfulStatusCode } from 'hono/utils/http-status';

/** Becomes the response `{"error": message}`. */
export class HttpError extends Error {
  constructor(
    readonly status: ContentfulStatusCode,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}
