import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, type IncomingMessage, request } from 'node:http';
import { type AddressInfo, connect } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { TLSSocket } from 'node:tls';
import { onTestFinished } from 'vitest';
import { tempDir } from './repo.js';

export const PROXY_PASSWORD = 'p@ss/of-the-proxy';
/** The tests' servers do not listen here, so only the proxy leads to them. */
const HIDDEN_HOST = '127.0.0.2';

/** The address at which the proxy offers a server on 127.0.0.1. */
export function behindProxy(url: string, protocol: 'http' | 'https' = 'https'): string {
  return url.replace('http://127.0.0.1', `${protocol}://${HIDDEN_HOST}`);
}

/** A company's proxy, on loopback until the test ends. It wants a password, and ends TLS with its own certificate. */
export async function startForwardProxy() {
  const dir = tempDir();
  const [keyFile, certFile] = [join(dir, 'key.pem'), join(dir, 'cert.pem')];
  const options = `req -x509 -nodes -newkey rsa:2048 -subj /CN=proxy -addext subjectAltName=IP:${HIDDEN_HOST}`;
  execFileSync('openssl', [...options.split(' '), '-keyout', keyFile, '-out', certFile], { stdio: 'pipe' });
  const identity = { key: readFileSync(keyFile), cert: readFileSync(certFile) };

  /** `METHOD PORT` of each request, allowed or not. */
  const seen: string[] = [];
  function allows({ method, headers }: IncomingMessage, { hostname, port }: URL): boolean {
    seen.push(`${method} ${port}`);
    return (
      hostname === HIDDEN_HOST && headers['proxy-authorization'] === `Basic ${btoa(`ada:${PROXY_PASSWORD}`)}`
    );
  }

  const server = createServer((incoming, response) => {
    const url = new URL(incoming.url ?? '');
    if (!allows(incoming, url)) return void response.writeHead(407).end();
    url.hostname = '127.0.0.1';
    const onward = request(url, { method: incoming.method, headers: incoming.headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode ?? 502, answer.headers)),
    );
    incoming.pipe(onward.on('error', () => response.destroy()));
  });
  server.on('connect', (incoming, socket) => {
    const url = new URL(`https://${incoming.url}`);
    socket.on('error', () => {});
    if (!allows(incoming, url)) return void socket.end('HTTP/1.1 407 Proxy Authentication Required\r\n\r\n');
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    const client = new TLSSocket(socket, { isServer: true, ...identity });
    pipeline(client, connect(Number(url.port), '127.0.0.1'), client, () => {});
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());

  const address = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  const url = `http://ada:${encodeURIComponent(PROXY_PASSWORD)}@${address}`;
  const unset = { http_proxy: '', https_proxy: '', no_proxy: '', NO_PROXY: '' };
  return {
    address,
    seen,
    env: { ...unset, HTTP_PROXY: url, HTTPS_PROXY: url, NODE_EXTRA_CA_CERTS: certFile },
  };
}
