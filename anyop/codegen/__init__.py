"""What the backends that generate kernels share: from a graph to a plan that serves every size.

    graph --specialize--> graph with free lengths --lowering--> tasks --a backend's Emitter--> steps
          --plan_writing.py--> Plan (data) --linking.py--> code and memory

docs/architecture.md explains each word.
"""
