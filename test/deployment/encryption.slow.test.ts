import { randomBytes } from 'node:crypto';
import path from 'node:path';
import { inspect } from 'node:util';
import { Cipher, isSealed } from '../../src/platform/store/cipher';
import { bash, rounds, text } from '../support/rig/script';
import { awaitFile, useRuntime } from '../support/runtime';
import { scratch, until } from '../support/scratch';
import { historyText, storedText } from './traces';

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
  await rig.replaceWorker(keyed(NEW, OLD));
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
  await rig.replaceWorker(keyed(OLD));
  const input = { prompt: 'PLAIN-PROMPT', cwd: rig.dir, agent: 'nobody' };
  const workflow = await rig.temporal.workflow.start('agentSession', {
    workflowId: 'failing',
    taskQueue: 'longhaul',
    args: [input],
  });
  await workflow.result().catch(() => undefined);

  const { stderr } = await rig.longhaul(['attach', 'failing'], { env: keyed(OLD) }).ended;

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
