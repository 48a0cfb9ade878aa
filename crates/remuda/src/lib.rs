//! Teams of LLM agents whose limits hold even when every model is wrong or misled.
