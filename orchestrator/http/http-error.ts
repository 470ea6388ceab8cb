import type { ContentfulStatusCode } from 'hono/utils/http-status';
import { z } from 'zod';

export const errorSchema = z.object({ error: z.string() });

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
