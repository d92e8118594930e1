// What programs and scripts are written against. A line may be added to a snapshot, with `jest -u`. One that goes or
// changes may break somebody: see docs/upgrading.md.
import fs from 'node:fs';
import path from 'node:path';
import type { Command, Option } from 'commander';
import { excludesSchema } from '../../src/agent/extensions/pinned-context';
import { settingsSchema } from '../../src/agent/settings/settings';
import { variablesSchema } from '../../src/agent/settings/variables';
import { builtInTools } from '../../src/agent/tools/tool-registry';
import { createProgram } from '../../src/cli/program';
import { retryInputSchema } from '../../src/core/batch-ports';
import { batchInputSchema } from '../../src/core/job';
import { SHARED_TASK_QUEUE } from '../../src/core/session-api';
import { sessionInputSchema, SIGNALS } from '../../src/core/session-input';
import { SEARCH_ATTRIBUTES } from '../../src/core/visibility';
import { agentKeysSchema } from '../../src/engines/extensions/agents';
import { ruleSchema } from '../../src/engines/extensions/instructions';
import { skillKeysSchema } from '../../src/engines/extensions/skills';
import { jsonOutput } from '../../src/engines/hooks/answer';
import { commandHandler, httpHandler } from '../../src/engines/hooks/hook';
import { hooksSchema, hookSwitchesSchema } from '../../src/engines/hooks/settings';
import { entrySchema } from '../../src/engines/mcp/entry';
import { permissionKeysSchema } from '../../src/engines/permissions/settings';
import { sandboxSchema } from '../../src/platform/sandbox/settings';
import * as workflows from '../../workflows';
import { call, text } from '../support/rig/script';
import { useRuntime } from '../support/runtime';
import { afterTest, scratch, until } from '../support/scratch';
import { declarationsFrom } from './declarations';
import { fieldsIn } from './fields';
import { ROOT } from './releases';
import { keysOf } from './schemas';

/** On lines of their own, so that adding to either end changes no other line. */
const block = (...lines: (string | string[])[]) => `\n${lines.flat().join('\n')}\n`;
const under = (name: string, lines: string) => [name, lines.replace(/^/gm, '  ')];

describe('the package', () => {
  test('entry points', () => {
    const { bin, exports, engines } = JSON.parse(fs.readFileSync(path.join(ROOT, 'package.json'), 'utf8'));

    expect({ bin, exports, engines }).toMatchSnapshot();
  });

  test.each([
    ['longhaul', 'index'],
    ['longhaul/workflows', 'workflows/library'],
  ])('types of %s', (_, entry) => {
    expect(block(declarationsFrom(entry))).toMatchSnapshot();
  });
});

describe('the keys of', () => {
  test.each([
    ["a session's input", sessionInputSchema],
    ["a job, and a batch's input", batchInputSchema],
    ["a retry's input", retryInputSchema],
    ['settings.json', settingsSchema],
    ['the permission settings', permissionKeysSchema],
    ['the variables in the settings', variablesSchema],
    ['the sandbox settings', sandboxSchema],
    ['the settings that exclude instructions', excludesSchema],
    ['the settings that switch hooks off', hookSwitchesSchema],
    ['the hooks in the settings', hooksSchema],
    ['a command hook', commandHandler],
    ['an HTTP hook', httpHandler],
    ["a hook's output", jsonOutput],
    ['an MCP server', entrySchema],
    ["an agent's frontmatter", agentKeysSchema],
    ["a skill's frontmatter", skillKeysSchema],
    ["a rule's frontmatter", ruleSchema],
  ])('%s', (_, schema) => {
    expect(block(keysOf(schema))).toMatchSnapshot();
  });

  test('each signal', () => {
    expect(block(...Object.entries(SIGNALS).map(([name, schema]) => under(name, keysOf(schema))))).toMatchSnapshot();
  });

  test('each tool', async () => {
    const tools = (await builtInTools()).toSorted((a, b) => (a.name < b.name ? -1 : 1));

    expect(block(...tools.map(({ name, input }) => under(name, keysOf(input))))).toMatchSnapshot();
  });
});

test('commands and flags', () => {
  const flagOf = ({ flags, argChoices, defaultValue }: Option) =>
    [flags, argChoices?.join('|'), defaultValue !== undefined && `= ${defaultValue}`].filter(Boolean).join(' ');
  function linesOf(parent: string, command: Command): string[] {
    const name = `${parent}${command.name()}`;
    const args = command.registeredArguments.map((one) => (one.required ? `<${one.name()}>` : `[${one.name()}]`));
    return [
      [name, ...args].join(' '),
      ...command.options.map((option) => `${name} ${flagOf(option)}`),
      ...command.commands.flatMap((child) => linesOf(`${name} `, child)),
    ];
  }

  expect(block(linesOf('', createProgram()).toSorted())).toMatchSnapshot();
});

test('environment variables that the source names, with * for a family', () => {
  const code = ['src', 'worker', 'activities']
    .flatMap((top) =>
      fs.readdirSync(path.join(ROOT, top), { recursive: true, encoding: 'utf8' }).map((name) => `${top}/${name}`),
    )
    .filter((name) => name.endsWith('.ts'))
    .map((name) => fs.readFileSync(path.join(ROOT, name), 'utf8').replace(/\/\*\*[^]*?\*\/|^ *\/\/.*/gm, ''))
    .join('\n');
  const names = new Set(code.match(/\b(LONGHAUL|TEMPORAL|ANTHROPIC|OTEL|CLAUDE)_[A-Z_\d]+/g));
  const variables = [...names].filter((name) => !code.includes(`const ${name} `));

  expect(block(variables.map((name) => name.replace(/_$/, '_*')).toSorted())).toMatchSnapshot();
});

describe('a running Longhaul', () => {
  const runtime = useRuntime();

  test('workflows, and what each answers to', async () => {
    const { rig } = runtime;
    const { id, repo } = await runtime.run(() => [text('Done.')]);
    const batch = await rig.client.batch({ cwd: repo.dir, items: ['a'], codemod: 'true', isolation: 'none' });
    await batch.result();
    async function handlersOf(workflowId: string) {
      const { definition } = await rig.temporal.workflow.getHandle(workflowId).query('__temporal_workflow_metadata');
      return ['signal', 'query', 'update'].flatMap((kind) =>
        (definition[`${kind}Definitions`] ?? [])
          .filter(({ name }) => !name.startsWith('__'))
          .map(({ name }) => `${definition.type} ${kind} ${name}`),
      );
    }

    const lines: string[] = [
      `task queue ${SHARED_TASK_QUEUE}`,
      ...Object.keys(workflows).map((name) => `workflow ${name}`),
      ...Object.values(SEARCH_ATTRIBUTES).map((name) => `search attribute ${name}`),
      ...(await handlersOf(id)),
      ...(await handlersOf(batch.id)),
    ];
    expect(block(lines.toSorted())).toMatchSnapshot();
  });

  test('exit codes, and the fields of each JSON output', async () => {
    const { rig } = runtime;
    const job = (codemod: string) => JSON.stringify({ items: ['a'], codemod, isolation: 'none' });
    const { dir: cwd } = scratch({ 'good.json': job('true'), 'bad.json': job('false') });
    rig.model.play(({ round }) => [round === 0 ? call('Read', { file_path: 'good.json' }) : text('Done.')]);

    const lines = [];
    async function hold(command: string, { format = 'json', env = {} } = {}) {
      const args = [...command.split(' '), '--output-format', format];
      const { code, stdout } = await rig.longhaul(args, { cwd, env }).ended;
      lines.push(under(`${command}, as ${format}, exits ${code}`, fieldsIn(stdout)));
      return stdout;
    }
    await hold('run Work');
    await hold('run Work', { format: 'stream-json' });
    await hold('run Work --max-turns 1');
    await hold('run Work --no-such-flag');
    await hold('batch good.json --dry-run');
    const { itemsFile } = JSON.parse(await hold('batch good.json'));
    lines.push(under('its itemsFile', fieldsIn(fs.readFileSync(itemsFile, 'utf8'))));
    await hold('batch bad.json');
    await hold('ls');
    await hold('catalog');
    await hold('doctor', { env: { TEMPORAL_NAMESPACE: 'missing' } });
    await hold('gc --dry-run --older-than 1s');
    await hold('batch good.json --detach');

    rig.model.play(() => new Promise(() => undefined));
    const run = rig.longhaul(['run', 'Work', '--session-id', 'left'], { cwd });
    afterTest(() => rig.temporal.workflow.getHandle('left').terminate());
    await until('the request', () => rig.model.requests.length > 0);
    run.child.kill('SIGINT');

    expect(block(...lines, `Ctrl-C exits ${(await run.ended).code}`)).toMatchSnapshot();
  });
});
