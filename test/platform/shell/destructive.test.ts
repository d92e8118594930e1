import { mayDestroy } from '../../../src/platform/shell/destructive';
import { loadShellParser } from '../../../src/platform/shell/parser';

const destroying = async (commands: string[]) => {
  const shell = await loadShellParser();
  return commands.filter((command) => mayDestroy(shell.parse(command)));
};

test('a command that deletes or overwrites for good is known wherever it stands', async () => {
  const commands = [
    'rm a',
    'make && sudo /bin/rm -rf "$DIR"',
    'ls | xargs rm',
    "sh -c 'find . -name x -delete'",
    'dd if=a of=b',
    'mkfs.ext4 image',
    'git -C sub reset --hard HEAD~',
    'git clean -fdx',
    'git checkout -- .',
    'git restore a.ts',
    'git restore --staged --worktree a.ts',
    'git push -f',
    'git push origin +main',
    'git push origin :old',
    'git branch -D old',
    'git stash drop',
    'docker compose down -v',
    'kubectl delete pod a',
    'psql -c "drop table users"',
  ];

  expect(await destroying(commands)).toEqual(commands);
});

test('ordinary work is not taken for one', async () => {
  expect(
    await destroying([
      'echo rm -rf',
      'npm test',
      'git commit -m "reset --hard and clean up"',
      'git commit -m clean',
      'git clean -nd',
      'git reset HEAD a.ts',
      'git restore --staged a.ts',
      'git checkout -b fix',
      'git push -u origin main:main',
      'git branch -d merged',
      'git rm a.ts',
      'git stash pop',
      'dd if=a of=/dev/null',
      'docker run --rm image',
      'psql -c "select 1"',
      'constructor',
    ]),
  ).toEqual([]);
});
