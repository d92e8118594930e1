import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';

const FILES = {
  'average.js': 'module.exports = (numbers) => numbers.reduce((a, b) => a + b, 0) / (numbers.length + 1);\n',
  'test.js': "require('node:assert').equal(require('./average')([2, 4, 6]), 4);\nconsole.log('1 test passed');\n",
};

/** Makes a git repository in which `node test.js` fails, and returns its path. */
export function createBrokenRepository(parent: string, emptyFiles: readonly string[] = []): string {
  const repository = path.join(parent, 'repository');
  fs.mkdirSync(repository);
  for (const [name, content] of Object.entries(FILES)) fs.writeFileSync(path.join(repository, name), content);
  for (const name of emptyFiles) fs.writeFileSync(path.join(repository, name), '');
  const git = (...args: string[]): unknown =>
    execFileSync('git', args, { cwd: repository, env: { PATH: process.env.PATH } });
  git('init', '--quiet', '--initial-branch=main');
  git('add', '.');
  git('-c', 'user.name=Longhaul', '-c', 'user.email=longhaul@example.com', 'commit', '--quiet', '-m', 'Add average');
  return repository;
}
