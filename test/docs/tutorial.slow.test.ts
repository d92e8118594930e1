import fs from 'node:fs';
import path from 'node:path';
import { Program } from '../support/rig/program';
import { afterTest, scratch } from '../support/scratch';
import { blocksOf, ROOT, textOf, TUTORIAL } from './pages';

const NEXT_STEP = '--- the next step ---\n';

/** For each shell block of the page, the output that is shown before the next one. */
const SHOWN = textOf(TUTORIAL)
  .split(/^(?=```sh$)/m)
  .slice(1)
  .map((part) => /^```text\n([^]*?)^```/m.exec(part)?.[1] ?? '');

const withoutFigures = (output: string) => output.replace(/\$\d+\.\d+|\d\d:\d\d:\d\d/g, '#');

test("the tutorial's commands print what it shows, leave nothing behind, and use none of the user's settings", async () => {
  const [start, ...typed] = blocksOf(TUTORIAL, 'sh');
  const user = scratch({ '.bashrc': 'exit 1', '.longhaul/settings.json': 'not JSON' });
  const temporary = scratch();
  const env = {
    PATH: process.env.PATH,
    HOME: user.dir,
    TMPDIR: temporary.dir,
    TEMPORAL_CLI_PATH: process.env.TEMPORAL_CLI_PATH,
    CLAUDE_CODE_USE_FOUNDRY: '1',
    npm_config_update_notifier: 'false',
  };
  const stdin = `{\n${typed.map((block) => `printf -- '${NEXT_STEP}'\n${block}`).join('')}} </dev/null\n`;

  const shell = new Program('sh', ['-c', `exec 2>&1\n${start}`], { cwd: ROOT, env, stdin });
  afterTest(() => shell.child.exitCode ?? process.kill(-Number(shell.child.pid)));
  const { code, stdout } = await shell.ended;

  const printed = withoutFigures(stdout).split(NEXT_STEP);
  expect(printed).toEqual(SHOWN.map((shown) => expect.stringContaining(withoutFigures(shown))));
  expect(stdout).toMatch(/^\/.*report\.html$.*^\+const rate = 1\.25;$/ms);
  const home = path.dirname(/^(\/.*)\/job\.yaml$/m.exec(stdout)[1]);
  expect([path.dirname(home), fs.existsSync(home)]).toEqual([temporary.dir, false]);
  expect(code).toBe(0);
});
