#!/usr/bin/env node
import { wiringFor } from './wiring';

performance.mark('the entry file began');
void import('../src/cli/main.js').then(({ main }) => main(process.argv.slice(2), wiringFor(process.env)));
