import type { Environment } from '../../src/core/environment';
import { ModelApi } from '../../src/engines/model/anthropic';
import { idToSend } from '../../src/engines/model/model-ids';
import { profileOf, spendOf } from '../../src/engines/model/profiles';
import { Environments } from '../../src/platform/commands/environment';
import { bash, rounds } from '../support/rig/script';
import { SCRIPTED_KEY } from '../support/rig/scripted-model';
import { useRuntime } from '../support/runtime';
import { scratch } from '../support/scratch';
import { cloudFront, exception, GOOGLE_TOKEN, reply } from './cloud-front';
import { historyText, storedText } from './traces';

const runtime = useRuntime();

const OPUS = 'claude-opus-5-6';
const [SECRET, TOKEN] = ['dummy-secret-of-the-worker', 'dummy-session-token-of-the-worker'];
const AWS_KEYS = { AWS_ACCESS_KEY_ID: 'DUMMYID', AWS_SECRET_ACCESS_KEY: SECRET, AWS_SESSION_TOKEN: TOKEN };
const OFFLINE = { AWS_EC2_METADATA_DISABLED: 'true', METADATA_SERVER_DETECTION: 'none', ANTHROPIC_API_KEY: '' };

const bedrock = (url: string) => ({
  ...OFFLINE,
  CLAUDE_CODE_USE_BEDROCK: '1',
  AWS_REGION: 'eu-west-1',
  ANTHROPIC_BEDROCK_BASE_URL: url,
});
const vertex = (url: string) => ({
  ...OFFLINE,
  CLAUDE_CODE_USE_VERTEX: '1',
  CLOUD_ML_REGION: 'global',
  ANTHROPIC_VERTEX_PROJECT_ID: 'acme',
  // Google's library would otherwise go and ask for it.
  GOOGLE_CLOUD_PROJECT: 'acme',
  ANTHROPIC_VERTEX_BASE_URL: `${url}/v1`,
});

const listPrice = () => spendOf(runtime.rig.model.billed, profileOf(OPUS, undefined)).costUsd;

async function keyCheck(env: Environment) {
  const { stdout } = await runtime.rig.longhaul(['doctor', '--output-format', 'json'], { env }).ended;
  const { status, detail } = JSON.parse(stdout).checks.find(({ name }) => name === 'key');
  return `${status} ${detail}`;
}

test("a session runs on Bedrock, through its faults, and the worker's keys reach nothing but Bedrock", async () => {
  const { rig } = runtime;
  const front = await cloudFront(rig.model.url);
  await rig.replaceWorker({ ...bedrock(front.url), ...AWS_KEYS, COPY: SECRET, OF_THE_WORKER: 'yes' });
  front.mishaps.push(
    (_, response) => reply(response, 429, { message: 'Too many requests' }),
    exception('throttlingException', 'Too many tokens'),
  );

  const { result, events } = await runtime.run(rounds([bash('true')]));
  expect(result).toMatchObject({ reason: 'completed', costUsd: expect.closeTo(1.1 * listPrice(), 6) });
  expect(events.filter((event) => event.type === 'retry' && event.status)).toMatchObject([
    { status: 429, why: 'Too many requests' },
    { status: 429, why: 'Too many tokens' },
  ]);
  for (const { path, headers } of front.seen) {
    expect(path).toBe(`/model/eu.anthropic.${OPUS}/invoke-with-response-stream`);
    expect(headers.authorization).toMatch(/^AWS4-HMAC-SHA256 Credential=DUMMYID\/\d+\/eu-west-1\/bedrock\//);
  }

  // Started through Temporal, a session has the worker's environment.
  rig.model.play(rounds([bash('env')]));
  const input = { prompt: 'Go.', cwd: scratch().dir, allowedTools: ['Bash'] };
  await rig.temporal.workflow.execute('agentSession', { workflowId: 'direct', taskQueue: 'longhaul', args: [input] });
  expect(rig.model.resultOf(0).text).toContain('OF_THE_WORKER=yes');

  front.mishaps.push(({ headers }, response) =>
    reply(response, 403, { message: `Bad signature for ${JSON.stringify(headers['x-amz-security-token'])}` }),
  );
  const refused = await runtime.run(rounds());
  expect(refused.result).toMatchObject({
    reason: 'model_error',
    result: expect.stringMatching(/AWS_PROFILE.*Bad signature/),
  });
  expect(storedText(rig) + (await historyText(rig, refused.id))).not.toMatch(new RegExp(`${SECRET}|${TOKEN}|DUMMYID`));
});

test("a session runs on Vertex AI with Google's credentials, whose file a sandboxed command cannot read", async () => {
  const { rig } = runtime;
  const front = await cloudFront(rig.model.url);
  const repo = scratch({ subject: 'dummy-subject' });
  const account = {
    type: 'external_account',
    audience: 'dummy-audience',
    subject_token_type: 'urn:ietf:params:oauth:token-type:jwt',
    token_url: `${front.url}/token`,
    credential_source: { file: repo.path('subject') },
  };
  repo.write('account.json', JSON.stringify(account));
  const env = { ...vertex(front.url), GOOGLE_APPLICATION_CREDENTIALS: repo.path('account.json') };
  await rig.replaceWorker(env);
  front.mishaps.push((_, response) => reply(response, 429, [{ error: { code: 429, message: 'Quota exceeded' } }]));

  const { result, events, model } = await runtime.run(rounds([bash('cat subject account.json')]), {
    repo,
    sandbox: true,
  });

  expect(result).toMatchObject({ reason: 'completed', costUsd: expect.closeTo(listPrice(), 6) });
  expect(events).toContainEqual(expect.objectContaining({ type: 'retry', status: 429, why: 'Quota exceeded' }));
  expect(front.seen.at(-1)).toMatchObject({
    path: `/v1/projects/acme/locations/global/publishers/anthropic/models/${OPUS}:streamRawPredict`,
    headers: { authorization: `Bearer ${GOOGLE_TOKEN}` },
  });
  expect(model.resultOf(0).text).toContain('dummy-subject');
  expect(storedText(rig)).not.toMatch(new RegExp(`${GOOGLE_TOKEN}|dummy-audience`));
  expect(await keyCheck(env)).toBe(`ok Vertex AI accepts it, and knows ${OPUS}`);
});

test('a session runs through a gateway, with its headers and its name for the model', async () => {
  await runtime.rig.replaceWorker({
    ANTHROPIC_API_KEY: '',
    ANTHROPIC_AUTH_TOKEN: SCRIPTED_KEY,
    ANTHROPIC_CUSTOM_HEADERS: `X-Team: blue\r\nX-Gateway-Key: ${SECRET}`,
    ANTHROPIC_DEFAULT_OPUS_MODEL: 'house-model',
  });

  const { result, model } = await runtime.run(rounds([bash('true')], { status: 401, message: `Revoked: ${SECRET}` }));

  expect(model.requests[1]).toMatchObject({
    body: { model: 'house-model' },
    headers: { 'x-team': 'blue', 'x-gateway-key': SECRET },
  });
  expect(result.result).toContain('Revoked: [redacted ANTHROPIC_CUSTOM_HEADERS]');
});

test('doctor tries each way to authenticate without asking the model, and names what is missing', async () => {
  const front = await cloudFront(runtime.rig.model.url);
  const [aws, google] = [bedrock(front.url), vertex(front.url)];
  runtime.rig.model.play(rounds());

  const found = await Promise.all(
    [
      { ...aws, AWS_BEARER_TOKEN_BEDROCK: 'one' },
      { ...aws, CLAUDE_CODE_SKIP_BEDROCK_AUTH: '1', ANTHROPIC_AUTH_TOKEN: 'two' },
      { ...google, CLAUDE_CODE_SKIP_VERTEX_AUTH: '1', ANTHROPIC_AUTH_TOKEN: 'three' },
      aws,
      google,
    ].map(keyCheck),
  );

  expect(found).toEqual(
    [
      /^ok Bed/,
      /^ok Bed/,
      /^ok Vertex/,
      /^fail The worker has no cred.*AWS_PROFILE/,
      /^fail The worker has no cred.*gcloud/,
    ].map((pattern) => expect.stringMatching(pattern)),
  );
  expect(front.seen.map(({ headers }) => String(headers.authorization)).sort()).toEqual([
    'Bearer one',
    'Bearer three',
    'Bearer two',
  ]);
  expect(runtime.rig.model.requests).toEqual([]);
});

const [BEDROCK, VERTEX] = [bedrock('http://127.0.0.1:1'), vertex('http://127.0.0.1:1')];
const ARN = 'arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/abc';

test.each([
  [OPUS, { ...BEDROCK, ANTHROPIC_BEDROCK_REGION_PREFIX: 'global' }, `global.anthropic.${OPUS}`, 4],
  [
    OPUS,
    { ...BEDROCK, ANTHROPIC_DEFAULT_OPUS_MODEL: 'us.anthropic.claude-sonnet-5-5[1m]' },
    'us.anthropic.claude-sonnet-5-5',
    2.2,
  ],
  [OPUS, { ...BEDROCK, ANTHROPIC_DEFAULT_OPUS_MODEL: ARN }, ARN, undefined],
  ['claude-haiku-4-5', BEDROCK, 'eu.anthropic.claude-haiku-4-5-20251001-v1:0', 1.1],
  ['global.anthropic.claude-haiku-4-5-20251001-v1:0', BEDROCK, 'global.anthropic.claude-haiku-4-5-20251001-v1:0', 1],
  ['claude-haiku-4-5', VERTEX, 'claude-haiku-4-5@20251001', 1],
  ['claude-haiku-4-5@20251001', { ...VERTEX, CLOUD_ML_REGION: 'us-east5' }, 'claude-haiku-4-5@20251001', 1.1],
])("a model has the cloud's id and the cloud's price (%#)", async (name, env, sent, price) => {
  const { id, prices } = await new ModelApi(env).profile(name, {});
  expect([idToSend(id, env), prices?.input]).toEqual([sent, price]);
});

test("a user's own cloud keys are handed over to commands, but not those that only Longhaul can use", async () => {
  const home = scratch().dir;
  const users = { ...BEDROCK, AWS_SECRET_ACCESS_KEY: 'users', AWS_BEARER_TOKEN_BEDROCK: 'for-the-model' };
  const id = await new Environments(home, users).handOver();

  const env = await new Environments(home, { ...BEDROCK, ...AWS_KEYS }).forCommands(id, {}, ['AWS_*']);

  expect(env.AWS_SECRET_ACCESS_KEY).toBe('users');
  expect(JSON.stringify(env)).not.toMatch(/for-the-model|dummy/i);
});
