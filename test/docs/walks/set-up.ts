// The pages on instructions, skills, plugins, MCP, hooks, permissions and the sandbox.
import fs from 'node:fs';
import path from 'node:path';
import { official } from '../../engines/mcp/support';
import { bash, call, type Script, type Step, text } from '../../support/rig/script';
import { blocksOf, textOf } from '../pages';
import type { Walks } from '../walk';

const GUIDE = 'docs/guides/claude-code.md';
const PERMISSIONS = 'docs/topics/permissions.md';
const SANDBOX = 'docs/topics/sandbox.md';

/** A path in backticks and a colon, and then the block that is the file's content. */
const EXAMPLE_FILE = /`([\w./]+)`:\n\n```(?:md|json)\n([^]*?)^```/gm;

/** Makes the calls of the prompt that it finds, one in each round. */
const calling =
  (callsByPrompt: Record<string, Step[]>): Script =>
  ({ round, shown }) => [
    Object.entries(callsByPrompt).find(([prompt]) => shown.includes(prompt))?.[1][round] ?? text('Done.'),
  ];

function writeExampleFiles(cwd: string) {
  for (const [, name, content] of textOf(GUIDE).matchAll(EXAMPLE_FILE)) {
    fs.mkdirSync(path.dirname(path.join(cwd, name)), { recursive: true });
    fs.writeFileSync(path.join(cwd, name), content);
  }
  // The installed copy of the server stands in for the one that npx would download.
  const { mcpServers } = JSON.parse(fs.readFileSync(path.join(cwd, '.mcp.json'), 'utf8'));
  const [, server, ...args] = mcpServers.files.args;
  const files = official(server.replace('@modelcontextprotocol/server-', ''), ...args);
  fs.writeFileSync(path.join(cwd, '.mcp.json'), JSON.stringify({ mcpServers: { files } }));
}

export const SET_UP_WALKS: Walks = {
  [GUIDE]: {
    model: calling({
      'Add a comment': [
        call('Read', { file_path: 'average.js' }),
        call('Edit', { file_path: 'average.js', old_string: 'module', new_string: '// The mean. \nmodule' }),
      ],
      'List the files here': [
        call('ToolSearch', { query: 'select:mcp__files__list_directory' }),
        call('mcp__files__list_directory', { path: '.' }),
      ],
      'never deploy on Fridays': [call('MemoryWrite', { file: 'MEMORY.md', content: '## Deploys\n\nNot on Fridays.' })],
    }),
    async run({ rig, cwd, next }) {
      const lastRequest = () => rig.model.requests.at(-1);
      writeExampleFiles(cwd);

      expect(await next()).toMatch(/^agent +reviewer .*^skill +explain .*^tool +Read +built in/ms);
      expect(await next()).toMatch(/git diff --check.*server-filesystem/s);
      await next();
      expect(lastRequest().shown).toMatch(/Do not add dependencies.*Read average\.js and explain it/s);
      await next();
      expect(JSON.stringify(lastRequest().body.system)).toContain('Report only faults');
      await next();
      expect(lastRequest().shown).toContain('trailing whitespace');
      await next();
      expect(lastRequest().shown).toContain('[FILE] average.js');
      await next();
      expect(lastRequest().shown).toContain('Saved MEMORY.md.');
    },
  },

  [PERMISSIONS]: {
    model: calling({ 'Run npm ci': [bash('npm ci')] }),
    async run({ rig, next }) {
      await next();
      expect(rig.model.resultOf(0).text).toMatch(/^Permission denied.*Bash\(npm ci \*\)/);
    },
  },

  [SANDBOX]: {
    model: calling({ 'Create ~/notes.txt': [bash('touch ~/notes.txt')] }),
    async run({ rig, next }) {
      await next();
      const explanation = blocksOf(SANDBOX, 'text')[0].trim().split('\n').at(-1);
      expect(rig.model.resultOf(0).text).toContain(explanation.replace('/home/me', rig.env.HOME));
    },
  },

  'docs/examples/assistant/README.md': {
    elsewhere: { '--agent host': 'test/engines/extensions/start-up.slow.test.ts' },
  },
};
