import { type Client, connect } from '../../../../lib/warehouses/postgres/connection.js';
import type { Login } from '../../../../lib/warehouses/postgres/location.js';

/** The session ends with `signal`. What fails then is no result, so the signal's reason is thrown in its place. */
export async function withClient<T>(
  login: Login,
  signal: AbortSignal,
  use: (client: Client) => Promise<T>,
): Promise<T> {
  signal.throwIfAborted();
  const client = await connect(login);
  const end = () => void client.end();
  signal.addEventListener('abort', end);
  try {
    return await use(client);
  } finally {
    signal.removeEventListener('abort', end);
    await client.end();
    signal.throwIfAborted();
  }
}
