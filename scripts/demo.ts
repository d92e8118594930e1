// An agent fixes a failing test, and its worker is killed in the middle of a command. Only the model is scripted.
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { createInterface } from 'node:readline/promises';
import { down, printedLink, runningServices } from '../src/cli/services/services';
import { findTemporalCli } from '../src/cli/services/temporal-cli';
import type { Environment } from '../src/core/environment';
import { messageOf } from '../src/core/errors';
import { workingPrograms } from '../src/platform/sandbox/probe';
import { createBrokenRepository } from '../test/support/rig/broken-repository';
import { LONGHAUL, Program, until } from '../test/support/rig/program';
import { sealedEnvironment } from '../test/support/rig/rig';
import { bash, call, rounds, text } from '../test/support/rig/script';
import { ScriptedModel } from '../test/support/rig/scripted-model';

const SCRIPT = rounds(
  [
    call('Grep', { pattern: 'average' }),
    call('Read', { file_path: 'average.js' }),
    bash('node test.js 2>&1 | grep =='),
  ],
  [call('Edit', { file_path: 'average.js', old_string: '(numbers.length + 1)', new_string: 'numbers.length' })],
  [bash('echo run >> runs; for n in 1 2 3; do echo "building $n/3"; sleep 1; done; node test.js')],
  [text('average() divided by one more than the count. That is fixed, and the test passes.')],
);

async function demonstrate(dir: string, env: Environment, model: ScriptedModel, flags: string[]): Promise<void> {
  console.log('The model in this demo is SCRIPTED. The server, the worker and the tools are real.\n');
  const args = [LONGHAUL, 'run', 'Fix the failing test', '--session-id', 'demo', '--allowedTools', 'Bash,Edit'];
  const cwd = createBrokenRepository(dir);
  const session = new Program(process.execPath, [...args, ...flags], { cwd, env });
  session.child.stderr?.pipe(process.stdout, { end: false });

  await until(
    'the slow command',
    () => session.output.stderr.includes('building 1/3') || session.child.exitCode !== null,
  );
  const { workerPid } = (await runningServices(env)) ?? {};
  if (workerPid === undefined) throw new Error('The services did not start.');
  process.kill(workerPid, 'SIGKILL');
  console.log(`\n*** kill -9 ${workerPid}: the worker is dead, in the middle of that command ***\n`);

  if ((await session.ended).code !== 0) throw new Error('The session did not complete.');
  const runs = fs.readFileSync(path.join(cwd, 'runs'), 'utf8').split('\n').length - 1;
  console.log(
    `\nWorker ${(await runningServices(env))?.workerPid} finished the session. Runs of the command: ${runs}.`,
  );
  console.log(`The model was sent its whole output:\n${model.resultOf(2).text.replace(/^/gm, '  ')}`);
  console.log(`\nThe history: ${await printedLink('demo', env)}`);
  if (runs !== 1) throw new Error('The command should have run exactly once.');

  if (!process.stdin.isTTY) return;
  const terminal = createInterface(process.stdin, process.stdout);
  await terminal.question('Press Enter to stop the server and clean up. ').catch(() => undefined);
  terminal.close();
}

async function main(): Promise<void> {
  const TEMPORAL_CLI_PATH = await findTemporalCli(process.env, console.log);
  const sandbox = await workingPrograms(process.env, [], console.log).catch((error: unknown) =>
    console.log(`The sandbox does not work here, so the demo's own commands run without it: ${messageOf(error)}\n`),
  );
  const PATH = [process.env.PATH, sandbox && path.dirname(sandbox.program)].filter(Boolean).join(path.delimiter);
  const dir = fs.realpathSync(fs.mkdtempSync(path.join(tmpdir(), 'longhaul-demo-')));
  const model = await ScriptedModel.start();
  model.play(SCRIPT);
  const env = { ...sealedEnvironment(dir, model), TEMPORAL_CLI_PATH, PATH };
  const interrupted = new Promise((resolve) => process.once('SIGINT', resolve));
  try {
    await Promise.race([demonstrate(dir, env, model, sandbox ? [] : ['--no-sandbox']), interrupted]);
  } finally {
    await down(env);
    fs.rmSync(dir, { recursive: true, force: true, maxRetries: 5 });
  }
}

main().then(
  () => process.exit(0),
  (error: unknown) => {
    console.error(messageOf(error));
    process.exit(1);
  },
);
