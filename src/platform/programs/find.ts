export { executable, findProgram } from './install';
