import { createVerify, generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import type { GithubRepo } from '../../lib/run-spec.js';

export const TOKEN = 'token-for-the-test-server';
export const APP_ID = '4242';
const REPO = '/repos/acme/analytics';

interface Reply {
  status: number;
  body: unknown;
  headers?: Record<string, string>;
}
interface Body {
  head?: string;
  base?: string;
  body?: string;
  reviewers?: string[];
  team_reviewers?: string[];
}

export const secondaryLimit = (seconds: number, status = 403): Reply => ({
  status,
  headers: { 'retry-after': String(seconds) },
  body: {
    message: 'You have exceeded a secondary rate limit. Please wait a few minutes before you try again.',
  },
});

const invalid = (message: string): Reply => ({
  status: 422,
  body: { message: 'Validation Failed', errors: [{ resource: 'PullRequest', code: 'custom', message }] },
});

/** The replies in which GitHub differs from Gitea, on loopback, until the test ends. */
export async function startGithub({
  collaborators = [] as string[],
  canPush = true,
  isProtected = true,
} = {}) {
  const { publicKey, privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const requests: { route: string; body: Body }[] = [];
  const pulls: (Body & { number: number })[] = [];
  const reviewers: string[] = [];
  /** Replies to give first, by route. */
  const scripted = new Map<string, Reply[]>();

  const present = ({ number, head, base }: (typeof pulls)[number]) => ({
    number,
    html_url: `https://github.example/acme/analytics/pull/${number}`,
    user: { login: 'midwatch-bot' },
    head: { ref: head, repo: { id: 1 } },
    base: { ref: base, repo: { id: 1 } },
  });

  function isApp(jwt: string): boolean {
    const [header, claims = '', signature = ''] = jwt.split('.');
    return createVerify('RSA-SHA256').update(`${header}.${claims}`).verify(publicKey, signature, 'base64url');
  }

  function answer(route: string, credential: string, body: Body): Reply {
    if (route === 'GET /acme/analytics.git/info/refs') {
      const isKnown = credential === btoa(`x-access-token:${TOKEN}`);
      return { status: isKnown && canPush ? 200 : 403, body: {} };
    }
    const isForApps = /installation/.test(route);
    if (isForApps ? !isApp(credential) : credential !== TOKEN) {
      return { status: 401, body: { message: 'Bad credentials' } };
    }
    if (route === `GET ${REPO}/installation`) return { status: 200, body: { id: 7 } };
    if (route === 'POST /app/installations/7/access_tokens') return { status: 201, body: { token: TOKEN } };
    if (route === `GET ${REPO}`) return { status: 200, body: { default_branch: 'main' } };
    if (route === `GET ${REPO}/branches/main`) return { status: 200, body: { protected: isProtected } };
    if (route === `GET ${REPO}/pulls`) return { status: 200, body: pulls.map(present) };
    if (route === `POST ${REPO}/pulls`) {
      if (pulls.some(({ head }) => head === body.head)) {
        return invalid(`A pull request already exists for acme:${body.head}.`);
      }
      if ((body.body ?? '').length > 65_536) return invalid('Body is too long (maximum is 65536 characters)');
      const pull = { ...body, number: pulls.length + 1 };
      pulls.push(pull);
      return { status: 201, body: present(pull) };
    }
    if (route.endsWith('/requested_reviewers')) {
      const names = [...(body.reviewers ?? []), ...(body.team_reviewers ?? []).map((team) => `acme/${team}`)];
      if (!names.every((name) => collaborators.includes(name))) {
        return invalid('Reviews may only be requested from collaborators.');
      }
      reviewers.push(...names);
      return { status: 201, body: {} };
    }
    return { status: 404, body: { message: 'Not Found' } };
  }

  const server = createServer((request, response) => {
    void text(request).then((json) => {
      const route = `${request.method} ${request.url?.split('?')[0]}`;
      const body = JSON.parse(json || '{}') as Body;
      requests.push({ route, body });
      const credential = request.headers.authorization?.split(' ')[1] ?? '';
      const reply = scripted.get(route)?.shift() ?? answer(route, credential, body);
      response.writeHead(reply.status, { 'content-type': 'application/json', ...reply.headers });
      response.end(JSON.stringify(reply.body));
    });
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());

  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const repo: GithubRepo = {
    api_url: url,
    git_url: `${url}/acme/analytics.git`,
    owner: 'acme',
    repo: 'analytics',
  };
  return {
    repo,
    requests,
    pulls,
    reviewers,
    appKey: privateKey.export({ type: 'pkcs1', format: 'pem' }).toString(),
    /** Answers the next attempts to open a pull request with these. */
    failOpening: (...replies: Reply[]) => scripted.set(`POST ${REPO}/pulls`, replies),
  };
}
