import fs from 'node:fs';
import { glob } from '../../src/agent/tools/glob';
import { read } from '../../src/agent/tools/read';
import { write } from '../../src/agent/tools/write';
import { PIXEL } from '../agent/context/long-session';
import { workbench } from '../agent/tools/workbench';
import { permissionFixture } from '../engines/permissions/fixture';
import { holds, limitOn } from './table';

/** A file that begins with `start`, and takes no more room on the disk however large it is. */
function readSparse(start: Buffer, size: number) {
  const bench = workbench({ file: start });
  fs.truncateSync(bench.path('file'), size);
  return bench.call(read, { file_path: 'file' });
}

holds('A file for Read', /file is over .* Use Grep/, (size) => readSparse(Buffer.alloc(1), size), 'Error');
holds('An image, a PDF or a notebook', /smaller copy/, (size) => readSparse(PIXEL, size), 'Error');
holds(
  'A file for Edit or Write',
  /Change it with Bash/,
  (size) => workbench().call(write, { file_path: 'file', content: 'a'.repeat(size) }),
  'Error',
);
holds("A glob, also in a tool's call", /a glob may/, (size) =>
  workbench({ a: '' }).call(glob, { pattern: '*'.padEnd(size, 'a') }),
);

test('a glob may end in a run of backslashes', async () => {
  const bench = workbench({ [String.raw`a\\`]: '', b: '' });
  expect(await bench.text(glob, { pattern: String.raw`*\\\\` })).toBe(String.raw`a\\`);
});

describe('shell commands', () => {
  async function judged(command: string) {
    const { behaviour, why } = await (await permissionFixture({ user: { allow: ['Bash(echo *)'] } })).decide(command);
    return { notices: behaviour === 'allow' ? [] : [why] };
  }
  const UNANALYSED = /cannot be analysed because/;

  holds('A command', UNANALYSED, (size) => judged('echo '.padEnd(size, 'a')));
  // The program, the command and its name lie under the links too.
  holds('Its syntax tree', UNANALYSED, (size) => judged(`${'echo && '.repeat(size - 3)}echo`));
  holds('Wrappers such as `sudo`, `eval` and `sh -c`', UNANALYSED, (size) => judged(`${'nice '.repeat(size)}echo a`));

  test('a thousand words are analysed, and twenty thousand are not', async () => {
    expect(await judged(`echo${' a'.repeat(1000)}`)).toEqual({ notices: [] });
    expect(await judged(`echo${' a'.repeat(20_000)}`)).toEqual({
      notices: [expect.stringContaining('few thousand words')],
    });
  });

  test('a glob that is too much to match cannot hide a denied file', async () => {
    const { verdict } = await permissionFixture({
      user: { allow: ['Bash'], deny: ['Read(secret.txt)'] },
      files: { 'repo/secret.txt': '' },
    });
    expect(await verdict(`cat s${'*'.repeat(limitOn("A glob, also in a tool's call").most)}`)).toBe('deny');
  });
});
