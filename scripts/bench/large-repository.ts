import { execFile } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { pipeline } from 'node:stream/promises';
import { promisify } from 'node:util';

const FILES_A_FOLDER = 20;
const FOLDERS_A_PACKAGE = 50;
const LINES = 40;

/** A clone has its objects in one pack. A repository that was filled by `git add` has a file for each. */
export type ObjectLayout = 'packed' | 'loose';

export function fileAt(at: number): string {
  const folder = Math.floor(at / FILES_A_FOLDER);
  return `package-${Math.floor(folder / FOLDERS_A_PACKAGE)}/module-${folder}/file-${at}.ts`;
}

/** Makes a clean repository of one commit, whose files all differ and have about 2 kB each, and returns its path. */
export async function createLargeRepository(parent: string, files: number, layout: ObjectLayout): Promise<string> {
  const root = path.join(parent, 'repository');
  fs.mkdirSync(root);
  const git = async (args: string[], input: Iterable<string> = []): Promise<void> => {
    const running = promisify(execFile)('git', args, { cwd: root, env: { PATH: process.env.PATH } });
    await Promise.all([running, running.child.stdin && pipeline(input, running.child.stdin)]);
  };
  await git(['init', '--quiet', '--initial-branch=main']);
  await git(['config', 'gc.auto', '0']);
  const unpackLimit = layout === 'loose' ? files * 2 : 0;
  await git(['-c', `fastimport.unpackLimit=${unpackLimit}`, 'fast-import', '--quiet', '--depth=0'], commitOf(files));
  await git(['reset', '--quiet', '--hard']);
  // Otherwise the first fsync of whatever is measured would wait for these files.
  await promisify(execFile)('sync', ['-f', root]);
  return root;
}

function* commitOf(files: number): Generator<string> {
  yield 'commit refs/heads/main\ncommitter Longhaul <longhaul@example.com> 1700000000 +0000\ndata 4\nFill\n';
  for (let at = 0; at < files; at += 1) {
    const lines = Array.from({ length: LINES }, (_, line) => {
      const noise = Math.imul(at * LINES + line + 1, 0x9e3779b1) >>> 0;
      return `export const value_${noise.toString(36)} = compute(${at}, ${line});\n`;
    });
    const content = lines.join('');
    yield `M 100644 inline ${fileAt(at)}\ndata ${content.length}\n${content}\n`;
  }
}
