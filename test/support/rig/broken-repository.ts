import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';

const BROKEN_FILES = {
  'average.js': 'module.exports = (numbers) => numbers.reduce((a, b) => a + b, 0) / (numbers.length + 1);\n',
  'test.js': "require('node:assert').equal(require('./average')([2, 4, 6]), 4);\nconsole.log('1 test passed');\n",
};

/** Runs git without the user's configuration, and returns what it printed. */
export function git(cwd: string, ...args: string[]): string {
  return execFileSync('git', args, { cwd, env: { PATH: process.env.PATH }, encoding: 'utf8' });
}

/** Makes `dir` a repository with one commit of `files` on main, and returns it. */
export function createRepository(dir: string, files: Record<string, string>, subject: string): string {
  fs.mkdirSync(dir, { recursive: true });
  for (const [name, content] of Object.entries(files)) fs.writeFileSync(path.join(dir, name), content);
  git(dir, 'init', '--quiet', '--initial-branch=main');
  git(dir, 'add', '.');
  git(dir, '-c', 'user.name=Longhaul', '-c', 'user.email=longhaul@example.com', 'commit', '--quiet', '-m', subject);
  return dir;
}

/** Makes a repository in which `node test.js` fails, and returns its path. */
export function createBrokenRepository(parent: string, emptyFiles: readonly string[] = []): string {
  const files = { ...BROKEN_FILES, ...Object.fromEntries(emptyFiles.map((name) => [name, ''])) };
  return createRepository(path.join(parent, 'repository'), files, 'Add average');
}
