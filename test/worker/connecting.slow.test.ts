import { randomBytes } from 'node:crypto';
import path from 'node:path';
import { inspect } from 'node:util';
import { markerNamespace } from '../../src/cli/services/server';
import type { Environment } from '../../src/core/environment';
import { idToSend } from '../../src/engines/model/model-ids';
import { ModelRouter } from '../../src/engines/model/model-router';
import { profileOf, spendOf } from '../../src/engines/model/profiles';
import { Environments } from '../../src/platform/commands/environment';
import { Cipher, isSealed } from '../../src/platform/store/cipher';
import { LONGHAUL, Program } from '../support/rig/program';
import { bash, rounds, text } from '../support/rig/script';
import { SCRIPTED_KEY } from '../support/rig/scripted-model';
import { awaitFile, useRuntime } from '../support/runtime';
import { afterTest, scratch, until } from '../support/scratch';
import { cloudFront, exception, GOOGLE_TOKEN, reply } from './cloud-front';
import { certificates, SERVER_NAME, tlsFront } from './tls-front';
import { historyText, storedText } from './traces';
import { workerWith } from './worker-with';

const runtime = useRuntime();

const [OLD, NEW] = [randomBytes(32).toString('base64'), randomBytes(32).toString('hex')];
const keyed = (...keys: string[]) => ({ LONGHAUL_ENCRYPTION_KEY: keys.join() });
const idOf = (key: string) => Cipher.from(keyed(key)).keyId;

test('nothing that a session says reaches Temporal in plain, through a change of key, and a wrong key only delays it', async () => {
  const { rig } = runtime;
  const repo = scratch();
  const longhaul = (args: string[], ...keys: string[]) =>
    rig.longhaul(args, { cwd: repo.dir, env: { ...keyed(...keys), COPY: keys[0], OWN: 'HANDED-OVER' } }).ended;
  rig.model.play(
    rounds(
      [bash(`echo PRIVATE-OUTPUT; env; touch begun; ${awaitFile('go')}`)],
      [text('PRIVATE-ANSWER')],
      [text('PRIVATE-ANSWER')],
    ),
  );
  await rig.replaceWorker(keyed(OLD));
  const run = longhaul(['run', 'PRIVATE-PROMPT', '--allowedTools', 'Bash', '--session-id', 'sealed'], OLD, NEW);
  await until('the command', () => repo.exists('begun'));
  expect(storedText({ worker: rig.worker, home: path.join(rig.home, 'environments') })).not.toContain('HANDED-OVER');

  await rig.replaceWorker(keyed(NEW));
  const complaint = `encrypted with key ${idOf(OLD)}, but LONGHAUL_ENCRYPTION_KEY holds only ${idOf(NEW)}`;
  await until('the complaint', () => rig.worker.output.stderr.includes(complaint));
  await workerWith(rig, keyed(NEW, OLD));
  const [gc, listed, without] = await Promise.all([
    longhaul(['gc', '--older-than', '0s'], OLD),
    longhaul(['ls'], NEW, OLD),
    longhaul(['ls']),
    longhaul(['send', 'sealed', 'PRIVATE-MESSAGE'], NEW, OLD),
  ]);
  repo.write('go', '');

  expect(await run).toMatchObject({ code: 0, stdout: 'PRIVATE-ANSWER\n' });
  expect(gc).toMatchObject({ code: 0, stdout: expect.not.stringContaining('session') });
  expect(listed.stdout).toContain('PRIVATE-PROMPT');
  expect(without).toMatchObject({ code: 1, stderr: expect.stringMatching(/^The data is encrypted .* is not set/) });
  expect(rig.model.resultOf(0).text).toContain('OWN=HANDED-OVER');
  const history = await historyText(rig, 'sealed');
  expect(history).not.toContain('PRIVATE');
  for (const key of [OLD, NEW]) {
    expect(history).toContain(idOf(key));
    expect(rig.model.resultOf(0).text + storedText(rig)).not.toContain(key);
  }
});

test('a worker with a key reads plain input, and encrypts the message of a failure', async () => {
  const { rig } = runtime;
  await workerWith(rig, keyed(NEW, OLD));
  const input = { prompt: 'PLAIN-PROMPT', cwd: rig.dir, agent: 'nobody' };
  const workflow = await rig.temporal.workflow.start('agentSession', {
    workflowId: 'failing',
    taskQueue: 'longhaul',
    args: [input],
  });
  await workflow.result().catch(() => undefined);

  const { stderr } = await rig.longhaul(['attach', 'failing'], { env: keyed(NEW) }).ended;

  expect(stderr).toMatch(/^agent: .*nobody/m);
  const history = await historyText(rig, 'failing');
  expect(history).toContain('Encoded failure');
  expect(history).not.toContain('agent: ');
});

test('a cipher notices a change to any byte, and shows its key neither when logged nor when it is malformed', () => {
  const cipher = Cipher.from(keyed(OLD));
  const sealed = cipher.seal(Buffer.from('text'));

  expect([isSealed(sealed), isSealed(Buffer.from('{}')), cipher.open(sealed).toString()]).toEqual([
    true,
    false,
    'text',
  ]);
  expect(cipher.seal(Buffer.from('text'))).not.toEqual(sealed);
  for (const at of sealed.keys()) expect(() => cipher.open(sealed.with(at, sealed[at] ^ 1))).toThrow('The data');
  expect(inspect(cipher, { showHidden: true, depth: null })).not.toContain('Buffer');
  expect(() => Cipher.from(keyed(OLD, 'hunter2'))).toThrow(
    /^Key 2 of LONGHAUL_ENCRYPTION_KEY is not 32 bytes(?!.*hunter2)/,
  );
});

const API_KEY = 'key-of-the-temporal-service';

/** What `call`, the source of a function, gives for each environment. It runs in dist/, and loads the code only once. */
async function inOneProcess(call: string, variants: Environment[]) {
  const { env } = runtime.rig;
  const all = JSON.stringify(variants.map((variant) => ({ ...env, ...variant })));
  const script = `Promise.all(${all}.map(${call})).then((all) => process.stdout.write(JSON.stringify(all), () => process.exit()))`;
  const options = { cwd: path.join(LONGHAUL, '../..'), env: { ...env, ...OFFLINE } };
  const { stdout, stderr } = await new Program(process.execPath, ['-e', script], options).ended;
  if (!stdout) throw new Error(stderr);
  return JSON.parse(stdout);
}

/** Another namespace and another home, so that the rig's own worker can do none of the work. */
async function service(apiKey?: string) {
  const { rig } = runtime;
  const pems = certificates();
  const front = await tlsFront(rig.address, pems, apiKey);
  const base = {
    LONGHAUL_HOME: scratch().dir,
    TEMPORAL_ADDRESS: front.address,
    TEMPORAL_NAMESPACE: markerNamespace(path.join(rig.dir, 'temporal.db')),
    TEMPORAL_TLS_SERVER_NAME: SERVER_NAME,
    TEMPORAL_TLS_SERVER_CA_CERT_PATH: pems.path('ca.crt'),
    ...(apiKey
      ? { TEMPORAL_API_KEY: apiKey }
      : {
          TEMPORAL_TLS_CLIENT_CERT_PATH: pems.path('client.crt'),
          TEMPORAL_TLS_CLIENT_KEY_DATA: pems.read('client.key'),
        }),
  };
  const cwd = scratch().dir;
  function longhaul(args: string[], env: Environment = {}) {
    const program = rig.longhaul(args, { cwd, env: { ...base, ...env } });
    afterTest(() => program.kill());
    return program.ended;
  }
  return { front, longhaul, base };
}

test('the client, the worker, doctor and gc work over mutual TLS, in a namespace of their own', async () => {
  const { longhaul } = await service();
  runtime.rig.model.play(rounds([bash('env')]));
  void longhaul(['worker']);

  expect(await longhaul(['run', 'Go.', '--allowedTools', 'Bash'])).toMatchObject({ code: 0, stdout: 'Done.\n' });
  expect(runtime.rig.model.resultOf(0).text).not.toMatch(/TEMPORAL_TLS|PRIVATE KEY/);
  const [doctor, gc] = await Promise.all([longhaul(['doctor']), longhaul(['gc', '--older-than', '0s'])]);
  expect(doctor.stdout).toMatch(/^ok +server.*^ok +worker/ms);
  expect(gc).toMatchObject({ code: 0, stdout: expect.stringContaining('1 session') });
});

test('an API key and other headers reach the service from the client and from the worker', async () => {
  const { longhaul, front } = await service(API_KEY);
  const env = { TEMPORAL_GRPC_META_X_TEAM: 'blue' };
  runtime.rig.model.play(rounds());
  void longhaul(['worker'], env);

  expect(await longhaul(['run', 'Go.'], env)).toMatchObject({ code: 0, stdout: 'Done.\n' });
  const sent = new Set(front.seen.map((headers) => [headers.authorization, headers['x-team']].join()));
  expect([...sent]).toEqual([`Bearer ${API_KEY},blue`]);
});

test('with a wrong API key the command line and the worker end, and name the cure but not the key', async () => {
  const { longhaul } = await service(API_KEY);
  const env = { TEMPORAL_API_KEY: 'not-the-right-key' };

  for (const { code, stderr } of await Promise.all([longhaul(['ls'], env), longhaul(['worker'], env)])) {
    expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringContaining('Check TEMPORAL_API_KEY') });
    expect(stderr).not.toContain('not-the-right-key');
  }
});

test('a client and a worker give up on every other refusal too, and name its cure', async () => {
  const [keyed, mutual] = [(await service(API_KEY)).base, (await service()).base];
  const cures = {
    'Give its authority in TEMPORAL_TLS_SERVER_CA_CERT_PATH': { ...keyed, TEMPORAL_TLS_SERVER_CA_CERT_PATH: '' },
    'Give that in TEMPORAL_TLS_SERVER_NAME': { ...keyed, TEMPORAL_TLS_SERVER_NAME: 'other.test' },
    'Check TEMPORAL_NAMESPACE': { ...keyed, TEMPORAL_NAMESPACE: 'misspelt' },
    'wants a client certificate': { ...mutual, TEMPORAL_TLS_CLIENT_CERT_PATH: '', TEMPORAL_TLS_CLIENT_KEY_DATA: '' },
  };

  const refusals = await inOneProcess(
    `(env) => Promise.all(['connect', 'createWorker'].map((open) => require('./index.js')[open]({ env }).catch(String)))`,
    Object.values(cures),
  );

  const named = (cure: string) => expect.stringMatching(`^UserError: .*${cure}`);
  expect(refusals).toEqual(Object.keys(cures).map((cure) => [named(cure), named(cure)]));
});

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

  const { result, model } = await runtime.run(rounds([bash('true')], { status: 400, message: `Revoked: ${SECRET}` }));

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

  const found = await inOneProcess(
    `(env) => require('./src/cli/commands/doctor-checks.js').checkKey(env).then(({ status, detail }) => status + ' ' + detail)`,
    [
      { ...aws, AWS_BEARER_TOKEN_BEDROCK: 'one' },
      { ...aws, CLAUDE_CODE_SKIP_BEDROCK_AUTH: '1', ANTHROPIC_AUTH_TOKEN: 'two' },
      { ...google, CLAUDE_CODE_SKIP_VERTEX_AUTH: '1', ANTHROPIC_AUTH_TOKEN: 'three' },
      aws,
      google,
    ],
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
  const { id, prices } = await new ModelRouter(env).profile(name, {});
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
