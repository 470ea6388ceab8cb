import { createVerify, generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import type { GithubRepo } from '../../lib/contracts/run-spec.js';
import { gitData, type GitDataBody } from './github-git-data.js';

export const TOKEN = 'token-for-the-test-server';
export const APP_ID = '4242';
/** An App's token that may read the organisation's members. */
const MEMBERS_TOKEN = 'token-that-reads-members';
const REPO = '/repos/acme/analytics';

export interface Reply {
  status: number;
  body: unknown;
  headers?: Record<string, string>;
}
interface Body extends GitDataBody {
  permissions?: Record<string, string>;
  query?: string;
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
  /** Whether the App was given `members: read`. */
  readsMembers = true,
  isAdmin = false,
  /** The branches on which each kind of rule requires signed commits. */
  signatures = {} as { ruleset?: RegExp; classic?: RegExp },
  /** A bare repository, for the routes of git's objects and refs. */
  gitDir = '',
} = {}) {
  const { publicKey, privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const requests: { route: string; body: Body }[] = [];
  const pulls: (Body & { number: number })[] = [];
  const reviewers: string[] = [];
  const statuses: string[] = [];
  let hasAppSignedIn = false;
  const git = gitData(gitDir, signatures.ruleset);
  /** Replies to give first, by route. */
  const scripted = new Map<string, Reply[]>();

  const present = ({ number, head, base }: (typeof pulls)[number]) => ({
    number,
    html_url: `https://github.example/acme/analytics/pull/${number}`,
    state: 'open',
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
    if (isForApps ? !isApp(credential) : ![TOKEN, MEMBERS_TOKEN].includes(credential)) {
      return { status: 401, body: { message: 'Bad credentials' } };
    }
    if (route === `GET ${REPO}/installation`) return { status: 200, body: { id: 7 } };
    if (route === 'POST /app/installations/7/access_tokens') {
      hasAppSignedIn = true;
      if (!body.permissions?.members) return { status: 201, body: { token: TOKEN } };
      return readsMembers
        ? { status: 201, body: { token: MEMBERS_TOKEN } }
        : {
            status: 422,
            body: { message: 'The permissions requested are not granted to this installation.' },
          };
    }
    if (route.includes(`${REPO}/git/`))
      return git.answer(route.replace(`${REPO}/git/`, ''), body, hasAppSignedIn);
    if (route.startsWith(`POST ${REPO}/statuses/`)) {
      statuses.push(route.slice(route.lastIndexOf('/') + 1));
      return { status: 201, body: {} };
    }
    const ruled = route.split(`GET ${REPO}/rules/branches/`)[1];
    if (ruled) {
      const types = ['deletion', ...(signatures.ruleset?.test(ruled) ? ['required_signatures'] : [])];
      return { status: 200, body: types.map((type) => ({ type })) };
    }
    const requiresSignatures = signatures.classic?.test('main') ?? false;
    if (route === `GET ${REPO}/branches/main/protection/required_signatures` && isAdmin) {
      return { status: 200, body: { enabled: requiresSignatures } };
    }
    if (route === 'POST /graphql' && body.query?.includes('refUpdateRule')) {
      // By default, classic protection does not bind an administrator.
      const refUpdateRule = isAdmin ? null : { requiresSignatures };
      return { status: 200, body: { data: { repository: { ref: { refUpdateRule } } } } };
    }
    if (route === `PATCH ${REPO}/pulls/1`) return { status: 200, body: Object.assign(pulls[0] ?? {}, body) };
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
      if (gitDir) git.run(['update-ref', `refs/pull/${pull.number}/head`, `refs/heads/${body.head}`]);
      return { status: 201, body: present(pull) };
    }
    if (route.endsWith('/requested_reviewers')) {
      const names = [...(body.reviewers ?? []), ...(body.team_reviewers ?? []).map((team) => `acme/${team}`)];
      if (!names.every((name) => collaborators.includes(name))) {
        return invalid('Reviews may only be requested from collaborators.');
      }
      if (body.team_reviewers?.length && hasAppSignedIn && credential !== MEMBERS_TOKEN) {
        return invalid("Could not resolve to a node with the global id of 'T_1'.");
      }
      reviewers.push(...names);
      return { status: 201, body: {} };
    }
    return { status: 404, body: { message: 'Not Found' } };
  }

  const server = createServer((request, response) => {
    void text(request).then((json) => {
      const route = `${request.method} ${decodeURIComponent(request.url?.split('?')[0] ?? '')}`;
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
    /** The commits that were given a status. */
    statuses,
    appKey: privateKey.export({ type: 'pkcs1', format: 'pem' }).toString(),
    /** Answers the next requests to a route, such as `POST /git/blobs`, with these. */
    script: (route: string, ...replies: Reply[]) => scripted.set(route.replace(' ', ` ${REPO}`), replies),
    /** Answers the next attempts to open a pull request with these. */
    failOpening: (...replies: Reply[]) => scripted.set(`POST ${REPO}/pulls`, replies),
  };
}
