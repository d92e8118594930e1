#!/usr/bin/env node
import { readFileSync } from 'node:fs';
import { useBundledLibraries } from './libraries';

const args = process.argv.slice(2);
if (args.length === 1 && (args[0] === '--help' || args[0] === '-h')) {
  // The build renders it, since loading the parser and defining the commands takes as long again as Node's own start.
  process.stdout.on('error', () => process.exit(1)).write(readFileSync(`${__dirname}/../help.txt`));
} else {
  performance.mark('the entry file began');
  if (args[0] !== 'worker') useBundledLibraries();
  void import('../src/cli/program.js').then(({ main }) => main(args));
}
