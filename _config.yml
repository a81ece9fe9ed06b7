title: inferbook
only_build_toc_files: true
exclude_patterns: [_build, .venv]

# `inferbook book` executes the notebooks with papermill, and builds from those copies.
execute:
  execute_notebooks: "off"

html:
  use_multitoc_numbering: false

parse:
  myst_enable_extensions: [colon_fence, deflist, dollarmath]

sphinx:
  config:
    # Jupyter Book's own list, less what the report does not use. Thebe would raise an error on every page.
    extensions:
      [myst_nb, jupyter_book, sphinx_external_toc, sphinx_book_theme, sphinx_copybutton, sphinx_comments,
       inferbook.mathml]
    html_math_renderer: mathml
    html_static_path: [book/_static]
    html_css_files: [inferbook.css]
    html_js_files: [inferbook.js]
    html_context: {default_mode: auto}
    # The executed notebooks hold this machine's paths among their parameters.
    html_copy_source: false
    html_show_sourcelink: false
    html_theme_options:
      navbar_persistent: []  # otherwise the menu button is dead
      use_download_button: false
      use_fullscreen_button: false
      home_page_in_toc: true
      footer_content_items: []
    # Otherwise the text between two prices becomes a formula.
    myst_dmath_allow_digits: false
    myst_dmath_allow_space: false
    nb_code_prompt_show: Show code
    nb_code_prompt_hide: Hide code
    nb_output_stderr: remove
