export { Attempts } from './ask';
