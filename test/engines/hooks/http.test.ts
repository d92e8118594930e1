import type { ServerResponse } from 'node:http';
import { stopHooks } from '../../../src/engines/hooks/fire';
import { postponable, Postponed } from '../../../src/platform/commands/slots';
import { serve } from '../../platform/web/server';
import { until } from '../../support/scratch';
import { bench } from './bench';

async function hooked(answer: (response: ServerResponse) => unknown, handler: object = {}) {
  const { url, requests } = await serve(answer);
  return { url, requests, ...bench('PreToolUse', { type: 'http', url: `${url}/hook?token=secret`, ...handler }) };
}

const never = () => undefined;

test('an HTTP hook gets its event once, and its answer is the verdict', async () => {
  const { fire, url, requests, audit } = await hooked((response) => response.end('{"decision":"block","reason":"NO"}'));

  expect([await fire(), await fire()]).toMatchObject([{ block: 'NO' }, { block: 'NO' }]);
  expect(requests.map(({ body }) => JSON.parse(body))).toMatchObject([{ tool_input: { command: 'ls' } }]);
  expect(audit).toMatchObject([{ hook: `${url}/hook`, outcome: 'blocked' }]);
});

test('headers take only the variables that are listed, as text', async () => {
  const { fire, requests } = await hooked((response) => response.end(), {
    headers: { 'X-Values': '$TOKEN,${TOKEN},$OTHER' },
    allowedEnvVars: ['TOKEN'],
  });

  await fire({ env: { TOKEN: '$&$OTHER', OTHER: 'hidden' } });

  expect(requests[0]?.headers['x-values']).toBe('$&$OTHER,$&$OTHER,');
});

test('a variable with a line break adds no header, and is not shown in the failure', async () => {
  const { fire, requests, audit } = await hooked(never, { headers: { 'X-Token': '$T' }, allowedEnvVars: ['T'] });

  await fire({ env: { T: 'hidden\r\nX-More: 1' } });

  expect([requests, audit[0]?.outcome]).toEqual([[], 'failed']);
  expect(audit[0]?.message).not.toContain('hidden');
});

test.each<[string, (response: ServerResponse) => unknown, number?]>([
  ['status 500', (response) => response.writeHead(500).end('{}')],
  ['status 307', (response) => response.writeHead(307, { location: '/elsewhere' }).end()],
  ['closed the connection', (response) => response.destroy()],
  ['over the limit', (response) => response.end(' '.repeat(3_000_000))],
  ['within 0.5 s', never, 0.5],
])('a failure names its cause: %s', async (cause, answer, timeout = 30) => {
  const { fire } = await hooked(answer, { onFailure: 'block', timeout });

  expect((await fire()).block).toContain(cause);
});

test('a request that was in flight when its attempt ended counts as failed, and is not sent again', async () => {
  const attempt = new AbortController();
  const { fire, requests, audit } = await hooked(() => attempt.abort());
  await expect(fire({ signal: attempt.signal })).rejects.toThrow('aborted');

  expect((await fire()).permission?.behaviour).toBe('ask');
  expect(requests).toHaveLength(1);
  expect(audit).toMatchObject([{ outcome: 'failed', message: expect.stringContaining('not sent again') }]);
});

test("a second attempt at a session's start leaves a request to the one that has sent it", async () => {
  const waiting: ServerResponse[] = [];
  const { url, requests } = await serve((response) => waiting.push(response));
  const { fire } = bench('UserPromptSubmit', { type: 'http', url });
  const first = fire();
  await until('the request', () => waiting[0]);

  const mayPay = () => false;
  await expect(postponable(new AbortController(), fire, mayPay)).rejects.toThrow(Postponed);
  waiting[0].end('{"decision":"block","reason":"NO"}');

  expect([(await first).block, (await fire()).block, requests.length]).toEqual(['NO', 'NO', 1]);
});

test('an answer that arrived before a crash still counts', async () => {
  const { fire, requests } = await hooked((response) => response.end('{"decision":"block","reason":"NO"}'));
  await expect(fire({ audit: () => Promise.reject(new Error('Crash.')) })).rejects.toThrow('Crash.');

  expect([(await fire()).block, requests.length]).toEqual(['NO', 1]);
});

test('an interrupt ends the wait for an answer', async () => {
  const { fire, context, requests } = await hooked(never);
  const firing = fire();
  await until('the request', () => requests.length);

  await stopHooks(context.key, context);

  expect((await firing).block).toContain('interrupted');
});
