import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

export interface Pull {
  number: number;
  head: { ref: string; sha: string };
  merge_commit_sha?: string;
}

/** A mock of GitHub's API that opens pull requests and shows them, with no discussion, until the test ends. */
export async function startGithub(pulls: Pull[], tipOf: (branch: string) => string) {
  function present(pull: Pull) {
    const merged = pull.merge_commit_sha !== undefined;
    const now = new Date().toISOString();
    return {
      ...pull,
      html_url: `https://github.example/acme/analytics/pull/${pull.number}`,
      base: { ref: 'main' },
      state: merged ? 'closed' : 'open',
      merged,
      merged_at: merged ? now : null,
      updated_at: now,
    };
  }

  function answer(route: string, body: { head: string }): unknown {
    if (route === 'GET ') return { default_branch: 'main' };
    if (route === 'GET /branches/main') return { commit: { sha: tipOf('main') } };
    if (route === 'GET /pulls') return pulls.map(present);
    if (route === 'POST /pulls') {
      const pull = { number: pulls.length + 1, head: { ref: body.head, sha: tipOf(body.head) } };
      pulls.push(pull);
      return present(pull);
    }
    if (/^GET .*\/(comments|reviews|commits)$/.test(route)) return [];
    if (/^POST .*\/(comments|requested_reviewers|statuses\/\w+)$/.test(route)) return {};
    return pulls.filter(({ number }) => route === `GET /pulls/${number}`).map(present)[0];
  }

  const server = createServer((request, response) => {
    void text(request).then((json) => {
      const path = request.url?.split('?')[0]?.replace('/repos/acme/analytics', '');
      const reply = answer(`${request.method} ${path}`, JSON.parse(json || '{}'));
      response.writeHead(reply ? 200 : 404, { 'content-type': 'application/json' });
      response.end(JSON.stringify(reply ?? { message: 'Not Found' }));
    });
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}
